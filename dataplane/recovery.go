package dataplane

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/dataplane/consume"
	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
)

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
	group := r.readerOf(request.GetName(), request.GetPartition())
	if group == nil {
		return nil, relayError(consume.ErrNotReading)
	}
	message, err := group.Skip(ctx, request, relayed.GetCaller())
	return message, relayError(err)
}
