package controlplane

import (
	"context"
	"maps"
	"sync"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

type workerService struct {
	v1.UnimplementedWorkerServiceServer
	*Plane
}

func (s workerService) ListWorkers(ctx context.Context, r *v1.ListWorkersRequest) (*v1.ListWorkersResponse, error) {
	snapshot, err := s.Mirror.Sync(ctx)
	if err != nil {
		return nil, err
	}
	ids, next, err := page(r, maps.Keys(snapshot.Workers), func(string) bool { return true })
	response := &v1.ListWorkersResponse{NextPageToken: next}
	byID := map[string]*v1.Worker{}
	for _, id := range ids {
		byID[id] = proto.CloneOf(snapshot.Workers[id].GetWorker())
		response.Workers = append(response.Workers, byID[id])
	}
	for group, claim := range snapshot.Claims {
		if worker, sub := byID[claim.Worker], snapshot.Subscriptions[group.Subscription]; worker != nil && sub != nil {
			settings := snapshot.Settings(sub)
			worker.PartitionGroups++
			worker.Load += settings.GroupWeight()
		}
	}
	if r.GetUsage() {
		var wg sync.WaitGroup
		for id, worker := range byID {
			wg.Go(func() { worker.SlotsUsed = s.slotsUsed(ctx, snapshot.Workers[id]) })
		}
		wg.Wait()
	}
	return response, err
}

// slotsUsed is nil for a worker that does not answer.
func (s workerService) slotsUsed(ctx context.Context, worker *storev1.Registration) *int32 {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	conn, err := s.relay.conn(worker)
	if err != nil {
		return nil
	}
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", "Bearer "+worker.GetToken()))
	usage, err := relayv1.NewUsageServiceClient(conn).GetUsage(ctx, new(relayv1.GetUsageRequest))
	if err != nil {
		return nil
	}
	return &usage.SlotsUsed
}
