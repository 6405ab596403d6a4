package dataplane

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/dataplane/plan"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

// replanGap lets a burst of claims cost one plan.
const replanGap = 5 * time.Millisecond

// tenure is the worker's time under one lease. It keeps the worker's claims in line with the plan.
type tenure struct {
	*Worker
	lease *store.Lease
	poked chan struct{}

	definitions *store.Definitions
	specs       map[string]*spec
	// reconciled is the revision of the definitions that the holders have been told of.
	reconciled atomic.Int64

	mu      sync.Mutex
	holders map[store.Group]*holder
	leaving bool
}

func newTenure(w *Worker, lease *store.Lease) *tenure {
	return &tenure{Worker: w, lease: lease, poked: make(chan struct{}, 1), holders: map[store.Group]*holder{}}
}

func (t *tenure) poke() {
	select {
	case t.poked <- struct{}{}:
	default:
	}
}

// leave releases every group, whatever the plan says, and so ends run.
func (t *tenure) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaving = true
	t.poke()
}

// run returns once every group has stopped, after leave or after held has ended.
func (t *tenure) run(held, runs context.Context) {
	var holders sync.WaitGroup
	defer holders.Wait()
	sweep := time.NewTicker(linkIdleTimeout)
	defer sweep.Stop()
	for {
		snapshot, changed := t.Mirror.Snapshot()
		t.traces.Follow(t.Mirror)
		t.adopt(snapshot.Definitions)
		started, finished := t.reconcile(snapshot)
		if t.reconciled.Store(snapshot.Revision()); finished {
			return
		}
		for _, h := range started {
			holders.Go(func() { h.run(held, runs) })
		}
		wait.For(held, replanGap)
		select {
		case <-held.Done():
			return
		case <-changed:
		case <-t.poked:
		case <-sweep.C:
			t.links.sweep(linkIdleTimeout)
		}
	}
}

func (t *tenure) adopt(definitions *store.Definitions) {
	if definitions == t.definitions {
		return
	}
	t.forgetDeleted()
	t.definitions, t.specs = definitions, t.specsOf(definitions, t.specs)
}

// reconcile tells each holder what to run, and returns the new ones to start.
func (t *tenure) reconcile(snapshot store.Snapshot) (started []*holder, finished bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted := map[store.Group]*spec{}
	if !t.leaving {
		wanted = t.share(snapshot)
	}
	for group, h := range t.holders {
		h.want(wanted[group])
	}
	hold := func(group store.Group) {
		if t.holders[group] == nil {
			t.holders[group] = newHolder(t, group, wanted[group])
			started = append(started, t.holders[group])
		}
	}
	// A subscription's old groups must all be released before its new ones start.
	regrouping := map[string]bool{}
	for group, claim := range snapshot.Claims {
		if s := t.specs[group.Subscription]; s != nil && s.settings.Groups != group.Count {
			regrouping[group.Subscription] = true
		}
		// A claim that timed out may have been written, and is then here with no holder.
		if claim.Worker == t.id && !t.leaving {
			hold(group)
		}
	}
	for group := range wanted {
		if _, taken := snapshot.Claims[group]; !taken && !regrouping[group.Subscription] {
			hold(group)
		}
	}
	return started, t.leaving && len(t.holders) == 0
}

// share returns the groups that the plan gives to this worker.
func (t *tenure) share(snapshot store.Snapshot) map[store.Group]*spec {
	var input plan.Snapshot
	for id, registration := range snapshot.Workers {
		if !registration.GetWorker().GetDraining() {
			input.Workers = append(input.Workers, id)
		}
	}
	var groups []store.Group
	for name, s := range t.specs {
		for index := range s.settings.Groups {
			group := store.Group{Subscription: name, Count: s.settings.Groups, Index: index}
			owner := snapshot.Claims[group].Worker
			// A claim that is on its way counts, or each plan would deal the ownerless anew.
			if h := t.holders[group]; owner == "" && h != nil && h.spec != nil {
				owner = t.id
			}
			groups = append(groups, group)
			input.Groups = append(input.Groups, plan.Group{Subscription: name, Index: index, Weight: s.settings.GroupWeight(), Owner: owner})
		}
	}
	share := map[store.Group]*spec{}
	for i, worker := range plan.Compute(input) {
		if worker == t.id {
			share[groups[i]] = t.specs[groups[i].Subscription]
		}
	}
	return share
}
