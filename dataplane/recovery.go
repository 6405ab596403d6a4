package dataplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-io/millrace/dataplane/consume"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/peek"
	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

// peekDecodeTimeout leaves time to show the messages undecoded, where a schema registry does not answer.
const peekDecodeTimeout = 5 * time.Second

func (r relayService) surveyPatiently(ctx context.Context, name string, use func(consume.Survey) error) error {
	snapshot, err := r.Mirror.Sync(ctx)
	if err == nil {
		err = r.survey(snapshot, name, func(s consume.Survey) error {
			return kafka.Patiently(ctx, prepareRetryFor, func() error { return use(s) })
		})
	}
	return relayError(err)
}

func (r relayService) PlanReset(ctx context.Context, request *v1.ResetSubscriptionRequest) (reset *storev1.Reset, err error) {
	err = r.surveyPatiently(ctx, request.GetName(), func(s consume.Survey) error {
		reset, err = s.PlanReset(ctx, request)
		return err
	})
	return reset, err
}

// CommitReset leaves the group alone while a subscription commits to it, for after a crash that one would repeat messages.
func (r relayService) CommitReset(ctx context.Context, request *relayv1.CommitResetRequest) (*relayv1.CommitResetResponse, error) {
	name := request.GetSubscription()
	return new(relayv1.CommitResetResponse), r.surveyPatiently(ctx, name, func(s consume.Survey) error {
		snapshot, _ := r.Mirror.Snapshot()
		if snapshot.Subscriptions[name].GetEnabled() {
			return nil
		}
		if err := r.checkGroupIsFree(ctx, snapshot.Definitions, s); err != nil {
			return err
		}
		return s.CommitReset(ctx)
	})
}

// checkGroupIsFree fails if an enabled subscription has the survey's topic and group id, unless it is known to read another cluster.
func (r relayService) checkGroupIsFree(ctx context.Context, definitions *store.Definitions, s consume.Survey) error {
	own, err := s.Cluster.ID(ctx)
	if err != nil {
		return err
	}
	for _, sub := range definitions.Subscriptions {
		other := definitions.Settings(sub)
		if !sub.GetEnabled() || other.Topic != s.Settings.Topic || other.GroupID != s.Settings.GroupID {
			continue
		}
		call, cancel := context.WithTimeout(ctx, identifyTimeout)
		id, err := r.links.clusterID(call, r.connections.get(definitions, other.Connection.String()))
		if cancel(); err != nil || id == own {
			return fmt.Errorf("subscription %q of environment %q reads this topic with the group id %q", other.Name.ID, other.Name.Env, other.GroupID)
		}
	}
	return nil
}

func (r relayService) Skip(ctx context.Context, relayed *relayv1.SkipRequest) (*v1.UnfinishedMessage, error) {
	request := relayed.GetRequest()
	for key, group := range r.running(func(name string) bool { return name == request.GetName() }) {
		if int(max(request.GetPartition(), 0))%key.Count == key.Index {
			message, err := group.Skip(ctx, request, relayed.GetCaller())
			return message, relayError(err)
		}
	}
	return nil, relayError(consume.ErrNotReading)
}

// useSaved holds the link of a saved connection for the length of one call.
func (r relayService) useSaved(ctx context.Context, name string, use func(*store.Definitions, *connection, *link) error) error {
	snapshot, err := r.Mirror.Sync(ctx)
	if err != nil {
		return relayError(err)
	}
	if snapshot.Connections[name] == nil {
		return relayError(fmt.Errorf("%s has been deleted", name))
	}
	c := r.connections.get(snapshot.Definitions, name)
	return relayError(r.links.use(c, func(l *link) error {
		return kafka.Patiently(ctx, prepareRetryFor, func() error { return use(snapshot.Definitions, c, l) })
	}))
}

func (r relayService) Peek(ctx context.Context, request *v1.PeekTopicRequest) (*v1.PeekResponse, error) {
	response := new(v1.PeekResponse)
	return response, r.useSaved(ctx, request.GetName(), func(definitions *store.Definitions, c *connection, l *link) error {
		env := resource.Split(request.GetName()).Env
		value, valueErr := r.formats.get(formatChoice{definitions, c, env, cmp.Or(request.GetFormat(), v1.Format_TEXT), request.GetSchema()})
		key, keyErr := r.formats.get(formatChoice{definitions, c, env, cmp.Or(request.GetKeyFormat(), v1.Format_TEXT), request.GetKeySchema()})
		if err := errors.Join(valueErr, keyErr); err != nil {
			return err
		}
		messages, incomplete, err := peek.Latest(ctx, l.cluster, request)
		decoding, cancel := context.WithTimeout(ctx, peekDecodeTimeout)
		defer cancel()
		response.Messages, response.Incomplete = peek.Show(decoding, messages, value, key), incomplete
		return err
	})
}

func (r relayService) ListTopics(ctx context.Context, request *v1.ListTopicsRequest) (*v1.ListTopicsResponse, error) {
	response := new(v1.ListTopicsResponse)
	return response, r.useSaved(ctx, request.GetParent(), func(_ *store.Definitions, _ *connection, l *link) error {
		topics, err := l.cluster.Topics(ctx)
		for _, t := range topics {
			response.Topics = append(response.Topics, &v1.ListTopicsResponse_Topic{Name: t.Name, Partitions: int32(len(t.Partitions)), Replication: int32(t.Replication)})
		}
		return err
	})
}
