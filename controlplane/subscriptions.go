package controlplane

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

type subscriptionService struct {
	v1.UnimplementedSubscriptionServiceServer
	*Plane
}

func (s subscriptionService) CreateSubscription(ctx context.Context, r *v1.CreateSubscriptionRequest) (*v1.Subscription, error) {
	sub, err := subscriptions.create(ctx, s.Plane, r.GetParent(), r.GetSubscriptionId(), r.GetSubscription(), r.GetValidateOnly())
	if err != nil {
		return nil, err
	}
	return s.withStatus(ctx, sub)[0], nil
}

func (s subscriptionService) GetSubscription(ctx context.Context, r *v1.GetSubscriptionRequest) (*v1.Subscription, error) {
	sub, err := subscriptions.get(ctx, s.Plane, r.GetName())
	if err != nil {
		return nil, err
	}
	v := view{everyone: true, whole: true}
	if r.GetHistory() {
		v.historyStep = fineStep
	}
	return s.withView(ctx, v, sub)[0], nil
}

func (s subscriptionService) ListSubscriptions(ctx context.Context, r *v1.ListSubscriptionsRequest) (*v1.ListSubscriptionsResponse, error) {
	found, next, err := subscriptions.list(ctx, s.Plane, r.GetParent(), r)
	v := view{everyone: true, refresh: true}
	if r.GetHistory() {
		v.historyStep = coarseStep
	}
	return &v1.ListSubscriptionsResponse{Subscriptions: s.withView(ctx, v, found...), NextPageToken: next}, err
}

func (s subscriptionService) UpdateSubscription(ctx context.Context, r *v1.UpdateSubscriptionRequest) (*v1.Subscription, error) {
	sub, err := subscriptions.update(ctx, s.Plane, r.GetSubscription(), r.GetUpdateMask(), r.GetValidateOnly())
	if err != nil {
		return nil, err
	}
	return s.withStatus(ctx, sub)[0], nil
}

func (s subscriptionService) DeleteSubscription(ctx context.Context, r *v1.DeleteSubscriptionRequest) (*emptypb.Empty, error) {
	return subscriptions.delete(ctx, s.Plane, r)
}

// EnableSubscription waits a moment for the start, so that its answer shows how that went.
func (s subscriptionService) EnableSubscription(ctx context.Context, r *v1.EnableSubscriptionRequest) (*v1.Subscription, error) {
	const patience, gap = time.Second, 25 * time.Millisecond
	sub, err := s.UpdateSubscription(ctx, &v1.UpdateSubscriptionRequest{
		Subscription: &v1.Subscription{Name: r.GetName(), Etag: r.GetEtag(), Enabled: new(true)},
	})
	for start := time.Now(); starting(sub.GetStatus()) && time.Since(start) < patience && ctx.Err() == nil; {
		time.Sleep(gap)
		sub = s.withStatus(ctx, sub)[0]
	}
	return sub, err
}

func (s subscriptionService) DisableSubscription(ctx context.Context, r *v1.DisableSubscriptionRequest) (*v1.Subscription, error) {
	return s.UpdateSubscription(ctx, &v1.UpdateSubscriptionRequest{
		Subscription: &v1.Subscription{Name: r.GetName(), Etag: r.GetEtag(), Enabled: new(false)},
	})
}
