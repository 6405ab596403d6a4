package dataplane

import (
	"context"
	"fmt"
	"time"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

// blockageInterval is how often the groups' states are looked at. A state is worked out when asked for, so no event tells of a change.
const blockageInterval = time.Second

func (r relayService) ReadTraces(_ context.Context, request *relayv1.ReadTracesRequest) (*relayv1.ReadTracesResponse, error) {
	return r.traces.Read(request), nil
}

func groupTitle(g store.Group) string {
	return fmt.Sprintf("partition group %d of %d", g.Index, g.Count)
}

// traceBlockages tells of each group that becomes blocked, and of each that moves again, until ctx ends.
func (w *Worker) traceBlockages(ctx context.Context) {
	for blocked := map[store.Group]bool{}; wait.For(ctx, blockageInterval); {
		still := map[store.Group]bool{}
		for key, group := range w.running(func(string) bool { return true }) {
			scope := w.traces.Scope(key.Subscription)
			if !scope.Wants(v1.Trace_CLUSTER, v1.Trace_ERROR) {
				continue
			}
			status := group.Status(false)
			switch state := status.GetState(); {
			case state == v1.SubscriptionStatus_BLOCKED && !blocked[key]:
				still[key] = true
				scope.Cluster(v1.Trace_ERROR, v1.Trace_BLOCKED, groupTitle(key)+" is blocked", group.Status(true).GetReason())
			case state == v1.SubscriptionStatus_RUNNING && blocked[key]:
				scope.Cluster(v1.Trace_WARN, v1.Trace_RESUMED, groupTitle(key)+" runs again", "")
			default:
				still[key] = blocked[key]
			}
		}
		blocked = still
	}
}
