package controlplane

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

const (
	prepareTimeout = 20 * time.Second
	// stopWait is how long a call that stops a subscription waits for its runs to finish.
	stopWait = 5 * time.Second
)

// takeEffect fixes the start of enabled subscriptions, so that no message after the call is missed,
// and waits a while for stopped ones to let go, so that their offsets can be changed after it.
func (p *Plane) takeEffect(ctx context.Context, e *edit) {
	// From here on this replica's mirror has the change, and every claim made before it.
	snapshot, err := p.Mirror.Sync(ctx)
	if err != nil {
		return
	}
	p.tellOwners(ctx, snapshot, e)
	var enabled []string
	stopped := map[string]bool{}
	for name, sub := range e.Subscriptions {
		connection := resource.Split(name).Sibling(resource.Connections, sub.GetConnection()).String()
		if sub.GetEnabled() && (e.paths[name] != "" || e.affects(connection)) {
			enabled = append(enabled, name)
		}
	}
	for _, name := range e.named {
		if e.before.Subscriptions[name] != nil && !e.Subscriptions[name].GetEnabled() {
			stopped[name] = true
		}
	}
	if len(enabled) > 0 {
		// With no worker or no broker, the first owner does this, and the status says why it waits.
		_, _ = askAny(ctx, p.relay, prepareTimeout, relayv1.RelayServiceClient.Prepare, &relayv1.PrepareRequest{Subscriptions: enabled})
	}
	if len(stopped) > 0 {
		p.awaitRelease(ctx, stopped)
	}
}

// tellOwners keeps an old filter or URL from meeting a message that is written after the call.
func (p *Plane) tellOwners(ctx context.Context, snapshot store.Snapshot, e *edit) {
	// A subscription also changes with its flows, its connection and its environment's variables.
	changed, owners := map[string]bool{}, map[string]*storev1.Registration{}
	for _, name := range e.named {
		if e.Changed(name) {
			changed[resource.Split(name).Env] = true
		}
	}
	for group, claim := range snapshot.Claims {
		if changed[resource.Split(group.Subscription).Env] {
			owners[claim.Worker] = snapshot.Workers[claim.Worker]
		}
	}
	p.tellWorkers(ctx, slices.Collect(maps.Values(owners)))
}

// tellWorkers puts a change in force before the call returns. A worker that does not answer still learns of it from etcd, or loses its lease.
func (p *Plane) tellWorkers(ctx context.Context, workers []*storev1.Registration) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, worker := range workers {
		wg.Go(func() { _, _ = ask(ctx, p.relay, worker, relayv1.RelayServiceClient.Adopt, new(relayv1.AdoptRequest)) })
	}
	wg.Wait()
}

func (p *Plane) awaitRelease(ctx context.Context, names map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, stopWait)
	defer cancel()
	for ctx.Err() == nil {
		snapshot, changed := p.Mirror.Snapshot()
		held := false
		for group := range snapshot.Claims {
			held = held || names[group.Subscription]
		}
		if !held {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
