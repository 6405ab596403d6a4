package controlplane

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestDisableReturnsWhileAnotherChangeWaitsForACluster(t *testing.T) {
	f := newFixture(t)
	asked := make(chan string, 2)
	answer := make(chan struct{})
	f.identify = func(ctx context.Context, broker string) string {
		asked <- broker
		select {
		case <-answer:
			return "one-cluster"
		case <-ctx.Done():
			return ""
		}
	}
	f.define(connectionJSON("a"), connectionJSON("b"), subscriptionJSON("first", "a", "orders", `, "groupId": "g", "enabled": true`))

	second := f.request(subscriptionJSON("second", "b", "orders", `, "groupId": "g"`))
	result := make(chan error, 1)
	go func() { result <- f.apply(f.admin, second) }()
	// Both clusters are asked before either answers.
	<-asked
	<-asked
	_, err := subscriptionService{Plane: f.plane}.DisableSubscription(f.admin, &v1.DisableSubscriptionRequest{Name: "environments/dev/subscriptions/first"})
	f.must(err)

	// Had the disable waited for the other change, that change would have timed out on the clusters and been saved.
	close(answer)
	if err := <-result; codeOf(err) != codes.AlreadyExists {
		t.Errorf("the duplicate got %v", err)
	}
}

func TestValidateOnlyNeedsNoLockAndWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.plane.editLock <- struct{}{}
	request := f.request(connectionJSON("a"))
	request.ValidateOnly = true
	f.must(f.apply(f.admin, request))

	if _, err := connections.get(f.admin, f.plane, "environments/dev/connections/a"); codeOf(err) != codes.NotFound {
		t.Errorf("reading the connection gave %v", err)
	}
}
