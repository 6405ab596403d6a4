package httpaction

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"
)

const (
	maxReplyHeader = 256 << 10
	maxJoined      = 15 << 10
	maxInterim     = 16
)

// http1Transport is the HTTP/1.1 transport. fasthttp reads the replies. Its client is not
// used, because that cannot cancel a call, nor tell a stale connection from a lost reply.
type http1Transport struct {
	*endpoint
	target string
	// head is the end of the request line, and the headers that all calls share.
	head []byte
	pool *pool
}

func newHTTP1Transport(e *endpoint) (*http1Transport, error) {
	host, err := httpguts.PunycodeHostPort(e.url.Host)
	if err != nil {
		return nil, errors.New("has a host name that is not valid")
	}
	address := host
	if e.url.Port() == "" {
		target := *e.url
		target.Host = host
		address = net.JoinHostPort(target.Hostname(), map[string]string{"http": "80", "https": "443"}[e.url.Scheme])
	}
	head := bytes.NewBufferString(" HTTP/1.1\r\nHost: " + cmp.Or(e.header.Get("Host"), host) + "\r\n")
	_ = e.header.WriteSubset(head, map[string]bool{"Host": true}) // A buffer takes it all.
	return &http1Transport{e, e.url.RequestURI(), head.Bytes(), newPool(address, e)}, nil
}

func (l *http1Transport) close() { l.pool.close() }

func (l *http1Transport) post(ctx context.Context, c *call) error {
	now := time.Now()
	deadline := now.Add(l.timeout)
	conn, err := l.pool.take(ctx, now, deadline)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoConnection, err)
	}
	reusable, err := l.exchange(conn, c, deadline)
	if reusable && (l.oneContext || conn.detach()) {
		l.pool.put(conn)
	} else {
		conn.close()
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errRunTimeout
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, fasthttp.ErrTimeout) || !time.Now().Before(deadline):
		return l.timedOut()
	default:
		return fmt.Errorf("the connection broke: %w", err)
	}
}

func (l *http1Transport) exchange(conn *conn, c *call, deadline time.Time) (reusable bool, err error) {
	if err := conn.stream.SetDeadline(deadline); err != nil {
		return false, err
	}
	writeErr := l.write(conn, c)
	// A target may answer and hang up before it has read a body that it finds too large.
	reusable, err = read(conn, c)
	if err != nil {
		return false, cmp.Or(writeErr, err)
	}
	return reusable && writeErr == nil, nil
}

// write relies on the fields being fit for a header: whatever holds text from outside has been checked or escaped.
func (l *http1Transport) write(conn *conn, c *call) error {
	scratch, _ := requests.Get().(*[]byte)
	defer requests.Put(scratch)
	request := append(append((*scratch)[:0], l.method...), ' ')
	request = append(append(request, cmp.Or(c.target, l.target)...), l.head...)
	for _, f := range c.fields {
		request = append(append(append(append(request, f.name...), ": "...), f.value...), "\r\n"...)
	}
	if l.method != http.MethodGet {
		request = append(strconv.AppendInt(append(request, "Content-Length: "...), int64(len(c.body)), 10), "\r\n"...)
	}
	request = append(request, "\r\n"...)
	// One write for a small message, and no copy of a large one.
	joined := min(len(c.body), maxJoined)
	request = append(request, c.body[:joined]...)
	*scratch = request
	_, err := conn.stream.Write(request)
	if err == nil && joined < len(c.body) {
		_, err = conn.stream.Write(c.body[joined:])
	}
	return err
}

var requests = sync.Pool{New: func() any { return new([]byte) }}

func read(conn *conn, c *call) (reusable bool, err error) {
	response := &conn.response
	defer response.ResetBody()
	status := http.StatusContinue
	for interim := 0; status < http.StatusOK && status != http.StatusSwitchingProtocols; interim++ {
		err := response.Header.Read(conn.reader)
		if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); small && conn.reader.Size() < maxReplyHeader {
			// Nothing is consumed until the header is whole, so a larger buffer can read through the small one.
			conn.reader = bufio.NewReaderSize(conn.reader, maxReplyHeader)
			err = response.Header.Read(conn.reader)
		}
		if err != nil {
			return false, err
		}
		if interim == maxInterim {
			return false, errors.New("too many interim replies")
		}
		status = response.Header.StatusCode()
	}
	c.reply.status = status
	if status >= http.StatusMultipleChoices {
		c.reply.retryAfter = string(response.Header.Peek("Retry-After"))
	}
	// Otherwise a reply with no Content-Type would seem to have one.
	response.Header.SetNoDefaultContentType(true)
	c.reply.contentType = append(c.reply.contentType, response.Header.ContentType()...)
	c.reply.contentEncoding = append(c.reply.contentEncoding, response.Header.ContentEncoding()...)
	if c.reply.header != nil {
		for name, value := range response.Header.All() {
			c.reply.header.Add(string(name), string(value))
		}
	}
	length := response.Header.ContentLength()
	const chunked, untilClose = -1, -2
	if status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified && length != 0 {
		err = response.ReadBody(conn.reader, c.replyLimit)
		if err == nil && length == chunked {
			err = response.Header.ReadTrailer(conn.reader)
		}
		c.reply.cut = err != nil
		if !c.reply.cut {
			c.reply.body = append(c.reply.body, response.Body()...)
		}
		if c.reply.cut || length == untilClose {
			return false, nil
		}
	}
	return status >= http.StatusOK && !response.ConnectionClose() && conn.reader.Buffered() == 0, nil
}
