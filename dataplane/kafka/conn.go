// Package kafka speaks to one Kafka cluster: connections, metadata, offsets and topics.
//
// It builds on sarama's Broker and not on its Client, which knows no topic ids and takes no
// context. Every request has a version that Kafka 2.8 and all later releases accept.
package kafka

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

const (
	dialTimeout = 5 * time.Second
	// RequestTimeout bounds a request that the broker is not meant to hold.
	RequestTimeout = 10 * time.Second
	// trustIdleFor is how long a connection may lie idle before it is checked ahead of its next use.
	trustIdleFor = time.Second
	// maxDecompressedBatch keeps a compression bomb from taking all memory.
	maxDecompressedBatch = 128 << 20
)

// These settings are sarama's globals. Its meters would run a goroutine for ever.
var configureSarama = sync.OnceFunc(func() {
	metrics.UseNilMetrics = true
	sarama.MaxDecompressedBatchSize = maxDecompressedBatch
})

// Conn is a connection to one broker that opens when it is needed. It is for one goroutine at a time.
type Conn struct {
	address string
	socket  net.Conn
	broker  *sarama.Broker
	used    time.Time
}

// Conn returns a connection that is the caller's own, for requests that the broker holds.
func (c *Cluster) Conn(address string) *Conn { return &Conn{address: address} }

// openSocket hands sarama a socket that is already open, so that a context can close it.
type openSocket struct{ net.Conn }

func (s openSocket) Dial(_, _ string) (net.Conn, error) { return s.Conn, nil }

// Connect makes sure that the connection is open. Its failure means that nothing was sent.
func (c *Conn) Connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.broker != nil && time.Since(c.used) > trustIdleFor {
		// Brokers and firewalls close idle connections. A failure here closes this end too.
		_ = c.Do(ctx, func(b *sarama.Broker) error {
			_, err := b.ApiVersions(&sarama.ApiVersionsRequest{})
			return err
		})
	}
	if c.broker != nil {
		return nil
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return fmt.Errorf("broker %s: %w", c.address, err)
	}
	return c.handshake(ctx, socket)
}

func (c *Conn) handshake(ctx context.Context, socket net.Conn) error {
	config := sarama.NewConfig()
	config.ClientID = "millrace"
	config.Version = sarama.MaxVersion
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, openSocket{socket}
	// Contexts set the real limits.
	config.Net.ReadTimeout, config.Net.WriteTimeout = time.Hour, time.Hour
	c.socket, c.broker = socket, sarama.NewBroker(c.address)
	return c.Do(ctx, func(b *sarama.Broker) error {
		if err := b.Open(config); err != nil {
			return err
		}
		_, err := b.Connected()
		return err
	})
}

// Do makes requests on an open connection, and closes it if call fails or ctx ends.
func (c *Conn) Do(ctx context.Context, call func(*sarama.Broker) error) error {
	socket := c.socket
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := call(c.broker)
	interrupted := !stop()
	c.used = time.Now()
	if err != nil || interrupted {
		c.Close()
	}
	if err == nil {
		return nil
	}
	if interrupted {
		err = fmt.Errorf("no answer: %w", ctx.Err())
	}
	return fmt.Errorf("broker %s: %w", c.address, err)
}

// Close closes the connection. It opens again at the next Connect.
func (c *Conn) Close() {
	if c.broker != nil {
		// Both report only that they were closed already.
		_ = c.socket.Close()
		_ = c.broker.Close()
		c.socket, c.broker = nil, nil
	}
}
