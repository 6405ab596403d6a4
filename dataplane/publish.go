package dataplane

import (
	"cmp"
	"context"

	"github.com/millrace-io/millrace/dataplane/publish"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/publishing"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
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
	if refusal, err := publishing.ResolveTopic(ctx, s.Mirror, request, false); refusal != nil || err != nil {
		return refusal, err
	}
	return s.publish(ctx, request, false), nil
}

func (w *Worker) publish(ctx context.Context, request *v1.PublishEventRequest, sync bool) (response *v1.PublishEventResponse) {
	defer func() { w.metrics.Published(response) }()
	ctx, cancel := publishing.Context(ctx)
	defer cancel()
	snapshot, _ := w.Mirror.Snapshot()
	if sync || snapshot.Connections[request.GetConnection()] == nil {
		if snapshot, response = publishing.Sync(ctx, w.Mirror, request.GetConnection()); response != nil {
			return response
		}
	}
	return publish.ResponseOf(w.write(ctx, snapshot.Definitions, request))
}

func (w *Worker) write(ctx context.Context, definitions *store.Definitions, request *v1.PublishEventRequest) (publish.Receipt, error) {
	o, err := w.outlet(definitions, resource.Split(request.GetConnection()))
	if err != nil {
		return publish.Receipt{}, publish.Invalid("connection", err)
	}
	defer o.Release()
	bodyFormat, err := o.Format(cmp.Or(request.GetBodyFormat(), v1.Format_JSON), request.GetSchema(), request.GetTopic(), "value")
	if err != nil {
		return publish.Receipt{}, publish.Invalid("bodyFormat", err)
	}
	keyFormat, err := o.Format(cmp.Or(request.GetKeyFormat(), v1.Format_TEXT), request.GetKeySchema(), request.GetTopic(), "key")
	if err != nil {
		return publish.Receipt{}, publish.Invalid("keyFormat", err)
	}
	record, err := publish.RecordOf(ctx, request, bodyFormat, keyFormat)
	if err != nil {
		return publish.Receipt{}, err
	}
	record.Settings = o.link.produceSettings(record.Topic)
	return o.link.producer.Publish(ctx, record)
}
