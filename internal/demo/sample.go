// Package demo is the sample application: an embedded broker, a feed of payments, and a target that prints their cases.
package demo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kfake"
)

const (
	topic      = "payments"
	partitions = 3
	maxShown   = 120
)

// Sample is the broker and the target, both on loopback.
type Sample struct {
	broker    *kfake.Cluster
	target    *http.Server
	targetURL string
	serving   sync.WaitGroup
	// arrived gets a signal for each message, for as long as it has room.
	arrived chan struct{}

	mu  sync.Mutex
	out io.Writer
}

// Start starts them. The broker keeps its messages in dir. Port 0 takes a free one.
func Start(dir string, port int, out io.Writer) (*Sample, error) {
	broker, err := kfake.NewCluster(kfake.Ports(port), kfake.DataDir(dir), kfake.SeedTopics(partitions, topic, "cases"))
	if err != nil {
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		broker.Close()
		return nil, fmt.Errorf("starting the sample target: %w", err)
	}
	s := &Sample{broker: broker, targetURL: "http://" + listener.Addr().String() + "/cases", arrived: make(chan struct{}, firstPayments), out: out}
	s.target = &http.Server{Handler: http.HandlerFunc(s.receive), ReadHeaderTimeout: 10 * time.Second}
	s.serving.Go(func() { _ = s.target.Serve(listener) }) // It ends at Close.
	return s, nil
}

// Close stops them.
func (s *Sample) Close() {
	_ = s.target.Close()
	s.serving.Wait()
	s.broker.Close()
}

func (s *Sample) receive(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxShown)) // What came is what is shown.
	line := "     case  " + string(body)
	s.printf("%s\n", strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line))
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

func (s *Sample) printf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, format, args...)
}
