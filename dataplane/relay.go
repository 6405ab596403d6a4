package dataplane

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/dataplane/consume"
	"github.com/millrace-io/millrace/dataplane/kafka"
	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/eventid"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

const (
	prepareAtOnce = 32
	// prepareRetryFor outlasts a new broker's first look-up of a coordinator, and a new topic's wait for leaders.
	prepareRetryFor = 15 * time.Second
)

// relayService answers what the control plane needs Kafka for. Every error goes through relayError.
type relayService struct {
	relayv1.UnimplementedRelayServiceServer
	*Worker
}

// RelayService returns the service that the control plane calls.
func (w *Worker) RelayService() relayv1.RelayServiceServer { return relayService{Worker: w} }

func (r relayService) PublishEvent(ctx context.Context, request *v1.PublishEventRequest) (*v1.PublishEventResponse, error) {
	return r.publish(ctx, request, true), nil
}

// open takes a connection that need not be saved, and finds its secrets.
func (r relayService) open(ctx context.Context, definition *v1.Connection) (*connection, error) {
	snapshot, err := r.Mirror.Sync(ctx)
	if err != nil {
		return nil, err
	}
	return openConnection(snapshot.Definitions, r.Key, definition), nil
}

func (r relayService) Identify(ctx context.Context, definition *v1.Connection) (*relayv1.IdentifyResponse, error) {
	response := new(relayv1.IdentifyResponse)
	c, err := r.open(ctx, definition)
	if err == nil {
		response.ClusterId, err = r.links.clusterID(ctx, c)
	}
	return response, relayError(err)
}

// Prepare fails unless the first start of every subscription is recorded.
func (r relayService) Prepare(ctx context.Context, request *relayv1.PrepareRequest) (*relayv1.PrepareResponse, error) {
	snapshot, err := r.Mirror.Sync(ctx)
	if err != nil {
		return nil, relayError(err)
	}
	briefly, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	var all errgroup.Group
	all.SetLimit(prepareAtOnce)
	for _, name := range request.GetSubscriptions() {
		all.Go(func() error {
			return r.survey(snapshot, name, func(s consume.Survey) error {
				begun, err := s.Begun(ctx)
				if err != nil {
					return err
				}
				if !begun {
					return begin(ctx, s)
				}
				// The connection may lead to a new cluster, whose topic is empty now and soon is not. If this
				// fails, no message is missed: the owner finds the same, or blocks, and the status says why.
				_ = begin(briefly, s)
				return nil
			})
		})
	}
	return new(relayv1.PrepareResponse), relayError(all.Wait())
}

func begin(ctx context.Context, s consume.Survey) error {
	return kafka.Patiently(ctx, prepareRetryFor, func() error {
		if _, err := s.Begin(ctx); !errors.Is(err, kafka.ErrNoTopic) {
			return err
		}
		return nil
	})
}

func (r relayService) Adopt(ctx context.Context, _ *relayv1.AdoptRequest) (*relayv1.AdoptResponse, error) {
	snapshot, err := r.Mirror.Sync(ctx)
	for t := r.current(); err == nil && t != nil && t.reconciled.Load() < snapshot.Revision(); t, err = r.current(), ctx.Err() {
		wait.For(ctx, time.Millisecond)
	}
	return new(relayv1.AdoptResponse), relayError(err)
}

func (r relayService) Preview(ctx context.Context, request *relayv1.PreviewRequest) (preview *v1.SubscriptionStatus, err error) {
	err = r.surveyPatiently(ctx, request.GetSubscription(), func(s consume.Survey) error {
		preview, err = s.Preview(ctx, nil)
		return err
	})
	return preview, err
}

func (w *Worker) survey(snapshot store.Snapshot, name string, use func(consume.Survey) error) error {
	sub := snapshot.Subscriptions[name]
	if sub == nil {
		return deleted(name)
	}
	settings := snapshot.Settings(sub)
	return w.links.use(w.connections.get(snapshot.Definitions, settings.Connection.String()), func(l *link) error {
		return use(consume.Survey{Store: w.Store, Cluster: l.cluster, Settings: &settings, Ref: snapshot.Ref(name)})
	})
}

func (r relayService) Ack(_ context.Context, request *v1.AckRequest) (*v1.AckResponse, error) {
	first := request.GetUpTo()
	if len(request.GetIds()) > 0 {
		first = request.GetIds()[0]
	}
	partition, _, err := eventid.Parse(first)
	if err != nil {
		return nil, relayError(invalidRequestError{err})
	}
	group := r.readerOf(request.GetName(), partition)
	if group == nil {
		return nil, relayError(consume.ErrNotReading)
	}
	response, err := group.Ack(request)
	return response, relayError(err)
}

func (r relayService) surveyPatiently(ctx context.Context, name string, use func(consume.Survey) error) error {
	snapshot, err := r.Mirror.Sync(ctx)
	if err == nil {
		err = r.survey(snapshot, name, func(s consume.Survey) error {
			return kafka.Patiently(ctx, prepareRetryFor, func() error { return use(s) })
		})
	}
	return relayError(err)
}

func (r relayService) ListKeys(context.Context, *relayv1.ListKeysRequest) (*relayv1.ListKeysResponse, error) {
	ids, err := r.Key.IDs()
	return &relayv1.ListKeysResponse{Ids: ids}, relayError(err)
}
