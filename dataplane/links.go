package dataplane

import (
	"strings"
	"sync"
	"time"

	"github.com/millrace-io/millrace/dataplane/fetch"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/publish"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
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

// linkKey holds all of a connection that makes a difference on the wire.
func linkKey(connection *v1.Connection) string { return strings.Join(connection.GetBrokers(), ",") }

// acquire must be followed by release.
func (ls *links) acquire(connection *v1.Connection) *link {
	key := linkKey(connection)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[key]
	if l == nil {
		cluster := kafka.New(connection.GetBrokers())
		l = &link{cluster: cluster, fetcher: fetch.New(cluster, ls.budget), producer: publish.New(cluster)}
		ls.byKey[key] = l
	}
	l.users++
	return l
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
