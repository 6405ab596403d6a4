package httpaction

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
)

// standard is the transport on net/http, for proxies and HTTP/2.
type standard struct {
	*endpoint
	transport *http.Transport
}

func newStandard(e *endpoint) *standard {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!e.http2)
	protocols.SetHTTP2(e.http2)
	protocols.SetUnencryptedHTTP2(e.http2)
	t := e.guard.Transport(e.proxy)
	t.TLSClientConfig, t.TLSHandshakeTimeout = e.tls.Clone(), e.timeout
	t.Protocols, t.DisableCompression, t.MaxResponseHeaderBytes = protocols, true, maxReplyHeader
	t.MaxIdleConnsPerHost, t.IdleConnTimeout = 10_000, idleTimeout
	return &standard{e, t}
}

func (s *standard) close() { s.transport.CloseIdleConnections() }

func (s *standard) post(ctx context.Context, c *call) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	// net/http may read the body after it has returned, so a batch's buffer cannot be used again.
	c.batch = nil
	origin := url.URL{Scheme: s.url.Scheme, Host: s.url.Host}
	request, err := http.NewRequestWithContext(ctx, s.method, origin.String()+cmp.Or(c.target, s.url.RequestURI()), bytes.NewReader(c.body))
	if err != nil {
		return errors.New("the URL cannot be requested")
	}
	if s.http2 && s.method != http.MethodGet {
		// net/http silently repeats a call after some resets of its stream, unless it has a body that cannot be read again.
		request.Body, request.GetBody = io.NopCloser(bytes.NewReader(c.body)), nil
	}
	request.Header, request.Host = s.header.Clone(), s.header.Get("Host")
	for _, f := range c.fields {
		request.Header.Set(f.name, string(f.value))
	}
	// In lower case, for net/http silently repeats a POST that has one of these.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := request.Header[name]; ok {
			request.Header[strings.ToLower(name)] = values
			delete(request.Header, name)
		}
	}
	response, err := s.transport.RoundTrip(request)
	switch {
	case err != nil && !connected.Load():
		return fmt.Errorf("%w: %w", errNoConnection, err)
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return s.timedOut()
	case err != nil:
		return fmt.Errorf("the connection broke: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(c.replyLimit)+1))
	c.reply.status, c.reply.retryAfter, c.reply.body = response.StatusCode, response.Header.Get("Retry-After"), body
	c.reply.contentType = append(c.reply.contentType, response.Header.Get("Content-Type")...)
	c.reply.contentEncoding = append(c.reply.contentEncoding, strings.Join(response.Header.Values("Content-Encoding"), ",")...)
	if c.reply.header != nil {
		c.reply.header = response.Header
	}
	if err != nil || len(body) > c.replyLimit {
		c.reply.body, c.reply.cut = nil, true
	}
	return nil
}
