package dataplane

import (
	"context"

	"github.com/millrace-io/millrace/dataplane/publish"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/publishing"
)

// publishService serves PublishEvent to clients.
type publishService struct {
	v1.UnimplementedPublishServiceServer
	*Worker
}

// PublishService returns the service that clients call directly.
func (w *Worker) PublishService() v1.PublishServiceServer { return publishService{Worker: w} }

// PublishEvent asks etcd only for a connection that it does not know, so it works while etcd is down.
func (s publishService) PublishEvent(ctx context.Context, request *v1.PublishEventRequest) (*v1.PublishEventResponse, error) {
	return s.publish(ctx, request, false), nil
}

func (w *Worker) publish(ctx context.Context, request *v1.PublishEventRequest, sync bool) (response *v1.PublishEventResponse) {
	defer func() { w.metrics.Published(response) }()
	ctx, cancel := publishing.Context(ctx)
	defer cancel()
	record, err := publish.RecordOf(request)
	if err != nil {
		return publish.ResponseOf(publish.Receipt{}, err)
	}
	snapshot, _ := w.Mirror.Snapshot()
	if sync || snapshot.Connections[request.GetConnection()] == nil {
		if snapshot, response = publishing.Sync(ctx, w.Mirror, request.GetConnection()); response != nil {
			return response
		}
	}
	l := w.links.acquire(snapshot.Connections[request.GetConnection()])
	defer w.links.release(l)
	return publish.ResponseOf(l.producer.Publish(ctx, record))
}
