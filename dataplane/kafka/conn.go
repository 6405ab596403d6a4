// Package kafka speaks to one Kafka cluster: connections, metadata, offsets and topics.
//
// It builds on sarama's Broker and not on its Client, which knows no topic ids and takes no
// context. Every request has a version that Kafka 2.8 and all later releases accept.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	dialTimeout = 5 * time.Second
	// signInTimeout is what a token endpoint or a KDC may add to that.
	signInTimeout         = 5 * time.Second
	defaultRequestTimeout = 10 * time.Second
	// trustIdleFor is how long a connection may lie idle before it is checked ahead of its next use.
	trustIdleFor = time.Second
)

// This setting is global. sarama's meters would run a goroutine for ever.
var configureSarama = sync.OnceFunc(func() { metrics.UseNilMetrics = true })

// Conn is a connection to one broker that opens when it is needed. It is for one goroutine at a time.
type Conn struct {
	cluster           *Cluster
	address, clientID string
	// socket is beneath any TLS, so that closing it never waits. stream is above it.
	socket, stream net.Conn
	broker         *sarama.Broker
	used           time.Time
	// renewAt is shortly before the sign-in expires, if it does.
	renewAt time.Time
}

// Conn returns a connection that is the caller's own, for requests that the broker holds.
func (c *Cluster) Conn(address string) *Conn { return c.ConnAs(address, "") }

// ConnAs is Conn with a client id, if not empty, in place of the cluster's.
func (c *Cluster) ConnAs(address, clientID string) *Conn {
	return &Conn{cluster: c, address: address, clientID: cmp.Or(clientID, c.settings.ID, "millrace")}
}

// openSocket hands sarama a socket that is already open, so that a context can close it.
type openSocket struct{ net.Conn }

func (s openSocket) Dial(_, _ string) (net.Conn, error) { return s.Conn, nil }

// Connect makes sure that the connection is open and signed in. Its failure means that nothing was sent.
func (c *Conn) Connect(ctx context.Context) error {
	// Signing in again on the same socket would save little, and a broker refuses it if the principal has changed.
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		c.Close()
	}
	if c.broker != nil && time.Since(c.used) <= trustIdleFor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.cluster.setupTimeout())
	defer cancel()
	if c.broker != nil {
		// Brokers and firewalls close idle connections. A failure here closes this end too.
		if c.do(ctx, func(b *sarama.Broker) error {
			_, err := b.ApiVersions(&sarama.ApiVersionsRequest{})
			return err
		}) == nil && c.broker != nil {
			return nil
		}
	}
	if err := cmp.Or(c.cluster.method.Err, c.named(c.cluster.recentRefusal(c.address))); err != nil {
		return err
	}
	dialer := net.Dialer{Timeout: cmp.Or(c.cluster.settings.SetupTimeout, dialTimeout)}
	socket, err := dialer.DialContext(ctx, "tcp", c.address)
	if err != nil {
		return c.named(err)
	}
	return c.named(c.handshake(ctx, socket, unheard))
}

func (c *Conn) handshake(ctx context.Context, socket net.Conn, passed func(v1.Check_Step, string, ...any)) error {
	e := entry{method: &c.cluster.method, address: c.address, clientID: c.clientID, socket: socket, password: c.cluster.passwordAt(c.address), passed: passed}
	err := e.enter(ctx)
	c.cluster.noteEntry(c.address, err)
	if err != nil {
		_ = socket.Close() // It may be closed already.
		return c.explain(ctx, err)
	}
	c.renewAt = (time.Time{})
	if e.lifetime > 0 {
		c.renewAt = time.Now().Add(e.lifetime / 5 * 4)
	}
	config := sarama.NewConfig()
	config.ClientID = c.clientID
	config.Version = sarama.MaxVersion
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, openSocket{e.socket}
	// Contexts set the real limits.
	config.Net.ReadTimeout, config.Net.WriteTimeout = time.Hour, time.Hour
	c.socket, c.stream, c.broker = socket, e.socket, sarama.NewBroker(c.address)
	err = c.do(ctx, func(b *sarama.Broker) error {
		if err := b.Open(config); err != nil {
			return err
		}
		_, err := b.Connected()
		return err
	})
	if err == nil && c.broker == nil {
		err = fmt.Errorf("no answer: %w", ctx.Err())
	}
	return c.explain(ctx, err)
}

// Do makes requests on an open connection, and closes it if call fails or ctx ends.
func (c *Conn) Do(ctx context.Context, call func(*sarama.Broker) error) error {
	if err := c.do(ctx, call); err != nil {
		return c.named(c.explain(ctx, err))
	}
	c.cluster.served.Store(true)
	return nil
}

func (c *Conn) do(ctx context.Context, call func(*sarama.Broker) error) error {
	socket, broker := c.socket, c.broker
	// Only closing the broker ends sarama's wait under a quota, which may be of minutes.
	stop := context.AfterFunc(ctx, func() { _, _ = socket.Close(), broker.Close() })
	err := call(c.broker)
	interrupted := !stop()
	c.used = time.Now()
	if err != nil || interrupted {
		c.Close()
	}
	if err != nil && interrupted {
		return fmt.Errorf("no answer: %w", ctx.Err())
	}
	return err
}

func (c *Conn) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("broker %s: %w", c.address, err)
}

// Close closes the connection. It opens again at the next Connect.
func (c *Conn) Close() {
	if c.broker != nil {
		// Both report only that they were closed already.
		_ = c.socket.Close()
		_ = c.broker.Close()
		c.socket, c.stream, c.broker = nil, nil, nil
	}
}
