package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/access"
	"github.com/millrace-io/millrace/internal/resolve"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

const (
	reportTimeout  = 2 * time.Second
	previewTimeout = 5 * time.Second

	reasonUnclaimed = "waiting for a worker to claim it"
)

// withStatus returns copies of the subscriptions with what their owners report now.
// Status is asked for and never stored, which keeps etcd's write rate free of the traffic.
func (p *Plane) withStatus(ctx context.Context, subs ...*v1.Subscription) []*v1.Subscription {
	snapshot, _ := p.Mirror.Snapshot()
	owners := map[string][]string{}
	for _, sub := range subs {
		owners[sub.GetName()] = nil
	}
	asks := map[string][]string{}
	for group, claim := range snapshot.Claims {
		if names, wanted := owners[group.Subscription]; wanted && !slices.Contains(names, claim.Worker) {
			owners[group.Subscription] = append(names, claim.Worker)
			asks[claim.Worker] = append(asks[claim.Worker], group.Subscription)
		}
	}
	reports := p.gatherReports(ctx, snapshot, asks)
	copies := make([]*v1.Subscription, len(subs))
	for i, sub := range subs {
		copies[i] = proto.CloneOf(sub)
		copies[i].Status = statusOf(snapshot, resolve.In(snapshot.EnvironmentOf(sub.GetName()), sub), reports)
		if held := owners[sub.GetName()]; !sub.GetEnabled() && len(held) > 0 {
			copies[i].GetStatus().Reason = "finishing the runs under way on worker " + slices.Min(held)
		}
	}
	return copies
}

// reports holds each group's status, or for a worker that gave none, why not.
type reports struct {
	groups map[store.Group]*v1.SubscriptionStatus
	silent map[string]error
}

func (p *Plane) gatherReports(ctx context.Context, snapshot store.Snapshot, asks map[string][]string) reports {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	all := reports{map[store.Group]*v1.SubscriptionStatus{}, map[string]error{}}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for id, names := range asks {
		wg.Go(func() {
			hidden := slices.ContainsFunc(names, func(name string) bool { return !access.Caller(ctx).SeesContents(resource.Split(name).Env) })
			response, err := ask(ctx, p.relay, snapshot.Workers[id], relayv1.RelayServiceClient.Report, &relayv1.ReportRequest{Subscriptions: names, Contents: !hidden})
			mu.Lock()
			defer mu.Unlock()
			all.silent[id] = err
			for _, g := range response.GetGroups() {
				group := store.Group{Subscription: g.GetSubscription(), Count: int(g.GetCount()), Index: int(g.GetIndex())}
				if snapshot.Claims[group].Worker == id {
					all.groups[group] = g.GetStatus()
				}
			}
		})
	}
	wg.Wait()
	return all
}

var severity = map[v1.SubscriptionStatus_State]int{v1.SubscriptionStatus_PENDING: 1, v1.SubscriptionStatus_BLOCKED: 2}

func statusOf(snapshot store.Snapshot, sub *v1.Subscription, all reports) *v1.SubscriptionStatus {
	settings := snapshot.Settings(sub)
	status := settings.Status()
	if !sub.GetEnabled() {
		status.State = v1.SubscriptionStatus_DISABLED
		return status
	}
	status.State = v1.SubscriptionStatus_RUNNING
	complete := true
	for index := range settings.Groups {
		group := store.Group{Subscription: sub.GetName(), Count: settings.Groups, Index: index}
		report := all.groups[group]
		if report == nil {
			report = &v1.SubscriptionStatus{State: v1.SubscriptionStatus_PENDING, Reason: whyUnreported(snapshot, group, all)}
		}
		worse := cmp.Compare(severity[report.GetState()], severity[status.GetState()])
		if worse > 0 || worse == 0 && status.GetReason() == "" {
			status.State, status.Reason = report.GetState(), report.GetReason()
		}
		complete = complete && (len(report.GetPartitions()) > 0 || report.GetState() == v1.SubscriptionStatus_RUNNING)
		status.Partitions = append(status.Partitions, report.GetPartitions()...)
		status.Notices = append(status.Notices, report.GetNotices()...)
	}
	tally(status, complete)
	return status
}

func whyUnreported(snapshot store.Snapshot, group store.Group, all reports) string {
	owner := snapshot.Claims[group].Worker
	switch {
	case len(snapshot.Workers) == 0:
		return errNoWorker.Error()
	case owner == "":
		return reasonUnclaimed
	case all.silent[owner] != nil:
		return fmt.Sprintf("worker %s holds it, but does not answer at %s", owner, snapshot.Workers[owner].GetWorker().GetAddress())
	default:
		return resource.ReasonStarting
	}
}

func starting(status *v1.SubscriptionStatus) bool {
	return status.GetReason() == reasonUnclaimed || status.GetReason() == resource.ReasonStarting
}

// tally sorts the partitions, and sums their lag if they are all there.
func tally(status *v1.SubscriptionStatus, complete bool) {
	slices.SortFunc(status.GetPartitions(), func(a, b *v1.PartitionStatus) int { return cmp.Compare(a.GetPartition(), b.GetPartition()) })
	if complete {
		status.Lag = wrapperspb.Int64(0)
		for _, partition := range status.GetPartitions() {
			status.GetLag().Value += partition.GetLag()
		}
	}
}

// addPreview fills in the partitions that no worker reads, with where each would start and why.
func (p *Plane) addPreview(ctx context.Context, sub *v1.Subscription) {
	status := sub.GetStatus()
	if status.GetLag() != nil {
		return
	}
	preview, err := askAny(ctx, p.relay, previewTimeout, relayv1.RelayServiceClient.Preview, &relayv1.PreviewRequest{Subscription: sub.GetName()})
	if err != nil {
		status.Reason = cmp.Or(status.GetReason(), "its position is not known: "+err.Error())
		return
	}
	read := map[int32]bool{}
	for _, partition := range status.GetPartitions() {
		read[partition.GetPartition()] = true
	}
	for _, partition := range preview.GetPartitions() {
		if !read[partition.GetPartition()] {
			partition.State = status.GetState()
			status.Partitions = append(status.Partitions, partition)
		}
	}
	for _, notice := range preview.GetNotices() {
		if !slices.ContainsFunc(status.GetNotices(), func(n *v1.Notice) bool { return proto.Equal(n, notice) }) {
			status.Notices = append(status.Notices, notice)
		}
	}
	tally(status, true)
}
