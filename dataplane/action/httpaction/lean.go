package httpaction

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"
)

const (
	maxReplyHeader = 256 << 10
	maxInterim     = 16
)

// lean is the HTTP/1.1 transport. fasthttp writes and reads the messages. Its client is not
// used, because that cannot cancel a call, nor tell a stale connection from a lost reply.
type lean struct {
	*endpoint
	host string
	pool *pool
}

func newLean(e *endpoint) (*lean, error) {
	host, err := httpguts.PunycodeHostPort(e.url.Host)
	if err != nil {
		return nil, errors.New("action.http.url has a host name that is not valid")
	}
	address := host
	if e.url.Port() == "" {
		target := *e.url
		target.Host = host
		address = net.JoinHostPort(target.Hostname(), map[string]string{"http": "80", "https": "443"}[e.url.Scheme])
	}
	return &lean{e, cmp.Or(e.header.Get("Host"), host), newPool(address, e)}, nil
}

func (l *lean) close() { l.pool.close() }

func (l *lean) post(ctx context.Context, c *call) error {
	now := time.Now()
	deadline := now.Add(l.timeout)
	conn, err := l.pool.take(ctx, now, deadline)
	if err != nil {
		return fmt.Errorf("no connection: %w", err)
	}
	stop := context.AfterFunc(ctx, conn.close)
	reusable, err := l.exchange(conn, c, deadline)
	if stop() && reusable {
		l.pool.put(conn)
	} else {
		conn.close()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, fasthttp.ErrTimeout) || !time.Now().Before(deadline):
		return l.timedOut()
	default:
		return fmt.Errorf("the connection broke: %w", err)
	}
}

func (l *lean) exchange(conn *conn, c *call, deadline time.Time) (reusable bool, err error) {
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

func (l *lean) write(conn *conn, c *call) error {
	header := &conn.request
	if len(header.Host()) == 0 {
		header.SetMethod(http.MethodPost)
		header.SetRequestURI(l.url.RequestURI())
		for name := range l.header {
			header.Set(name, l.header.Get(name))
		}
		header.SetHost(l.host)
		header.DisableNormalizing()
	}
	for _, f := range c.fields {
		header.AddBytesV(f.name, f.value)
	}
	header.SetContentLength(len(c.body))
	// One write for a small message, and no copy of a large one.
	conn.parts = [2][]byte{header.Header(), c.body}
	conn.buffers = conn.parts[:]
	_, err := conn.buffers.WriteTo(conn.stream)
	conn.parts = [2][]byte{}
	for _, f := range c.fields {
		header.Del(f.name)
	}
	return err
}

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
	length := response.Header.ContentLength()
	const chunked, untilClose = -1, -2
	if status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified && length != 0 {
		if err = response.ReadBody(conn.reader, c.replyLimit); err == nil && length == chunked {
			err = response.Header.ReadTrailer(conn.reader)
		}
		if c.reply.cut = err != nil; !c.reply.cut {
			c.reply.body = append(c.reply.body, response.Body()...)
		}
		if c.reply.cut || length == untilClose {
			return false, nil
		}
	}
	return status >= http.StatusOK && !response.ConnectionClose() && conn.reader.Buffered() == 0, nil
}
