package dataplane

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-io/millrace/dataplane/consume"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

// claimRetry gives the mirror time to show why a claim failed.
const claimRetry = 50 * time.Millisecond

// claimRunner claims one group, runs it through each change of its definition, and releases it.
// The lease session's lock guards its fields.
type claimRunner struct {
	leaseSession *leaseSession
	group        store.Group
	// spec is what it should run, or nil to release. superseded closes when that changes.
	spec       *spec
	superseded chan struct{}
	running    *consume.Group
}

func newClaimRunner(t *leaseSession, group store.Group, s *spec) *claimRunner {
	return &claimRunner{leaseSession: t, group: group, spec: s, superseded: make(chan struct{})}
}

func (h *claimRunner) want(s *spec) {
	if s != h.spec {
		close(h.superseded)
		h.spec, h.superseded = s, make(chan struct{})
	}
}

func (h *claimRunner) wanted() (*spec, <-chan struct{}) {
	h.leaseSession.mu.Lock()
	defer h.leaseSession.mu.Unlock()
	return h.spec, h.superseded
}

func (h *claimRunner) run(held, runs context.Context) {
	t := h.leaseSession
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.runners, h.group)
		t.poke()
	}()
	if s, _ := h.wanted(); s != nil {
		claim, err := t.lease.Claim(held, s.ref, h.group)
		if err != nil {
			wait.For(held, claimRetry)
			return
		}
		scope := s.work.Trace
		scope.Cluster(v1.Trace_INFO, v1.Trace_CLAIMED, "claimed "+groupTitle(h.group), "")
		for s, superseded := h.wanted(); s != nil && runs.Err() == nil; s, superseded = h.wanted() {
			h.consume(held, runs, claim, s, superseded)
		}
		// A subscription may have been deleted while its group was starting.
		if snapshot, _ := t.Mirror.Snapshot(); snapshot.Subscriptions[h.group.Subscription] == nil {
			t.forgetDeleted()
		}
		if held.Err() != nil {
			scope.Cluster(v1.Trace_ERROR, v1.Trace_RELEASED, "lost "+groupTitle(h.group)+" with the worker's lease in etcd", "")
		} else {
			scope.Cluster(v1.Trace_INFO, v1.Trace_RELEASED, "released "+groupTitle(h.group), "")
		}
	}
	// The positions are written by now, and the next owner starts from them.
	for held.Err() == nil && errors.Is(t.lease.Release(held, h.group), store.ErrUnavailable) {
		wait.For(held, claimRetry)
	}
}

func (h *claimRunner) consume(held, runs context.Context, claim store.Claim, s *spec, superseded <-chan struct{}) {
	t := h.leaseSession
	l, err := t.links.acquire(s.connection)
	if err != nil {
		// Only a new definition can mend it.
		t.mu.Lock()
		h.running = consume.Blocked(err)
		t.mu.Unlock()
		select {
		case <-superseded:
		case <-runs.Done():
		}
		return
	}
	defer t.links.release(l)
	fetcher := t.links.fetcher(l, s.definition.GetProperties())

	t.mu.Lock()
	s.users++
	if s.users == 1 {
		s.shared = consume.NewSubscription(&s.settings, t.slots, t.metrics.Subscription(s.settings.Name))
	}
	group := consume.New(consume.Config{
		Survey:         consume.Survey{Store: t.Store, Cluster: l.cluster, Settings: &s.settings, Ref: s.ref},
		Subscription:   s.shared,
		Work:           s.work,
		History:        t.histories.open(s.settings.UID),
		CheckDuplicate: func(ctx context.Context, clusterID string) error { return s.checkDuplicate(ctx, t.links, clusterID) },
		Lease:          t.lease, Claim: claim, Mirror: t.Mirror, Fetcher: fetcher, Producer: l.producer,
		Log: t.Log.With("env", s.settings.Name.Env, "subscription", s.settings.Name.ID, "group", h.group.Index),
	})
	h.running = group
	t.mu.Unlock()

	group.Run(held, runs, superseded)

	t.mu.Lock()
	defer t.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.shared.Close()
	}
}

// running returns the groups that this worker runs of the subscriptions that match.
func (w *Worker) running(match func(subscription string) bool) map[store.Group]*consume.Group {
	groups := map[store.Group]*consume.Group{}
	if t := w.current(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		for group, h := range t.runners {
			if h.running != nil && match(group.Subscription) {
				groups[group] = h.running
			}
		}
	}
	return groups
}

// readerOf returns nil unless this worker runs the group that has the partition.
func (w *Worker) readerOf(subscription string, partition int32) *consume.Group {
	for key, group := range w.running(func(name string) bool { return name == subscription }) {
		if key.Has(partition) {
			return group
		}
	}
	return nil
}
