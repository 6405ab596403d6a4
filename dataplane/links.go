package dataplane

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-io/millrace/dataplane/fetch"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/publish"
)

// linkIdleTimeout is how long the sockets of an unused connection stay open.
const linkIdleTimeout = time.Minute

// link is a worker's sockets to one cluster. Connections that are alike share one, as do all their subscriptions.
type link struct {
	cluster  *kafka.Cluster
	fetcher  *fetch.Fetcher
	producer *publish.Producer

	users int
	used  time.Time
}

type links struct {
	budget *fetch.Budget

	mu    sync.Mutex
	byKey map[string]*link
}

func newLinks(budget *fetch.Budget) *links { return &links{budget: budget, byKey: map[string]*link{}} }

// acquire must be followed by release, unless it fails.
func (ls *links) acquire(c *connection) (*link, error) {
	if c.err != nil {
		return nil, c.err
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[c.key]
	if l == nil {
		cluster := kafka.New(c.opened.GetBrokers())
		l = &link{cluster: cluster, fetcher: fetch.New(cluster, ls.budget), producer: publish.New(cluster)}
		ls.byKey[c.key] = l
	}
	l.users++
	return l, nil
}

// use holds the connection's link for the length of one call.
func (ls *links) use(c *connection, call func(*link) error) error {
	l, err := ls.acquire(c)
	if err != nil {
		return err
	}
	defer ls.release(l)
	return call(l)
}

func (ls *links) clusterID(ctx context.Context, c *connection) (id string, err error) {
	err = ls.use(c, func(l *link) error {
		id, err = l.cluster.ID(ctx)
		return err
	})
	return id, err
}

func (ls *links) release(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.users--; l.users == 0 {
		l.used = time.Now()
	}
}

// sweep closes the links that nobody has used for the given time.
func (ls *links) sweep(idle time.Duration) {
	var unused []*link
	ls.mu.Lock()
	for key, l := range ls.byKey {
		if l.users == 0 && time.Since(l.used) >= idle {
			unused = append(unused, l)
			delete(ls.byKey, key)
		}
	}
	ls.mu.Unlock()
	for _, l := range unused {
		l.producer.Close()
		l.fetcher.Close()
		l.cluster.Close()
	}
}

func (ls *links) close() { ls.sweep(0) }
