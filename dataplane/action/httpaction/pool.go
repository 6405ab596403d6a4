package httpaction

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/millrace-io/millrace/dataplane/guard"
)

// trustIdleFor is how long a connection may lie idle before it is checked ahead of its next use.
const trustIdleFor = 2 * time.Millisecond

// pool keeps the HTTP/1.1 transport's idle connections, the most recently used on top.
type pool struct {
	address string
	guard   guard.Guard
	// tls is nil for http.
	tls *tls.Config

	mu    sync.Mutex
	idle  []*conn
	sweep *time.Timer
}

type conn struct {
	// stream is the socket, or TLS over it.
	socket, stream net.Conn
	reader         *bufio.Reader
	response       fasthttp.Response
	idleSince      time.Time
	// The socket is closed when watched is. A subscription's calls all have one context,
	// so watching it once for each connection is far cheaper than once for each call.
	watched <-chan struct{}
	unwatch func() bool
}

// watch reports whether the connection is still open.
func (c *conn) watch(ctx context.Context) bool {
	if c.unwatch != nil && c.watched == ctx.Done() {
		return true
	}
	if c.unwatch != nil && !c.unwatch() {
		return false
	}
	c.watched, c.unwatch = ctx.Done(), context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	return true
}

// detach lets the connection outlive the context of its call, and reports whether it is still open.
func (c *conn) detach() bool {
	open := c.unwatch != nil && c.unwatch()
	c.watched, c.unwatch = nil, nil
	return open
}

func (c *conn) close() {
	c.detach()
	_ = c.socket.Close()
}

func newPool(address string, e *endpoint) *pool {
	p := &pool{address: address, guard: e.guard}
	if e.url.Scheme == "https" {
		p.tls = e.tls.Clone()
		if p.tls == nil {
			p.tls = new(tls.Config)
		}
		host, _, _ := net.SplitHostPort(address) // It was joined from these parts.
		p.tls.ServerName = cmp.Or(p.tls.ServerName, host)
		p.tls.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	return p
}

func (p *pool) take(ctx context.Context, now, deadline time.Time) (*conn, error) {
	for c := p.pop(); c != nil; c = p.pop() {
		// Finding now that the target has hung up is safe. After the write, it might have acted.
		if c.watch(ctx) && (now.Sub(c.idleSince) < trustIdleFor || quiet(c.socket)) {
			return c, nil
		}
		c.close()
	}
	opening, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	socket, err := p.guard.Dial(opening, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, stream: socket}
	c.watch(ctx)
	if p.tls != nil {
		secure := tls.Client(socket, p.tls)
		if err := secure.HandshakeContext(opening); err != nil {
			c.close()
			return nil, err
		}
		c.stream = secure
	}
	c.reader = bufio.NewReaderSize(c.stream, 2048)
	return c, nil
}

func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(idleTimeout, func() { p.expire(idleTimeout) })
	}
}

func (p *pool) close() { p.expire(0) }

func (p *pool) expire(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := 0
	for ; old < len(p.idle) && time.Since(p.idle[old].idleSince) >= age; old++ {
		p.idle[old].close()
	}
	p.idle = slices.Delete(p.idle, 0, old)
	switch {
	case p.sweep == nil:
	case len(p.idle) == 0:
		p.sweep.Stop()
		p.sweep = nil
	default:
		p.sweep.Reset(max(idleTimeout-time.Since(p.idle[0].idleSince), time.Second))
	}
}
