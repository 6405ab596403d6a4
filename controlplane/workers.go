package controlplane

import (
	"context"
	"maps"

	"google.golang.org/protobuf/proto"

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
	return response, err
}
