package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/controlplane/validate"
	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const maxTestFlows = 100

func (s subscriptionService) TestSubscription(ctx context.Context, r *v1.TestSubscriptionRequest) (*v1.TestSubscriptionResponse, error) {
	if err := s.authorizeTest(ctx, resource.Subscriptions, r); err != nil {
		return nil, err
	}
	sub, err := subscriptions.toTest(ctx, s.Plane, r.GetName(), r.GetSubscription(), "subscription")
	if err != nil {
		return nil, err
	}
	if err := invalid(checkTrial(r)...); err != nil {
		return nil, err
	}
	name := resource.Split(r.GetName())
	relayed := &v1.TestSubscriptionRequest{Subscription: sub, Message: r.GetMessage(), Run: r.GetRun(), Outputs: r.GetOutputs()}
	if relayed.Connection, err = s.connectionToTest(ctx, name.Sibling(resource.Connections, sub.GetConnection()).String(), r.GetConnection()); err != nil {
		return nil, err
	}
	for i, unsaved := range r.GetFlows() {
		flow, err := flows.toTest(ctx, s.Plane, unsaved.GetName(), unsaved, fmt.Sprintf("flows[%d]", i))
		if err != nil {
			return nil, err
		}
		relayed.Flows = append(relayed.Flows, flow)
	}
	if err := invalid(s.checkCalls(name, relayed)...); err != nil {
		return nil, err
	}
	timeout := testTimeout
	if r.GetRun() {
		timeout += resource.ActionTimeout(sub.GetAction())
	}
	return askAny(ctx, s.relay, timeout, relayv1.RelayServiceClient.TestSubscription, relayed)
}

func checkTrial(r *v1.TestSubscriptionRequest) (f validate.Faults) {
	if r.GetRun() && r.GetMessage() == nil {
		f.Add("run", "needs a message to run the actions with")
	}
	if r.GetMessage().GetPartition() < 0 || r.GetMessage().GetOffset() < 0 {
		f.Add("message", "has a negative partition or offset")
	}
	for _, step := range slices.Sorted(maps.Keys(r.GetOutputs())) {
		if !json.Valid([]byte(r.GetOutputs()[step])) {
			f.Add(fmt.Sprintf("outputs[%.100q]", step), "is not JSON")
		}
	}
	if len(r.GetFlows()) > maxTestFlows {
		f.Add("flows", "has more than %d", maxTestFlows)
		return f
	}
	for i, flow := range r.GetFlows() {
		if name, err := resource.Parse(resource.Flows, flow.GetName()); err != nil || name.Env != resource.Split(r.GetName()).Env {
			f.Add(fmt.Sprintf("flows[%d].name", i), "must be the name of a flow in the subscription's environment")
		}
	}
	return f
}

// checkCalls refuses the inputs that saving would.
func (p *Plane) checkCalls(sub resource.Name, r *v1.TestSubscriptionRequest) (f validate.Faults) {
	snapshot, _ := p.Mirror.Snapshot()
	check := func(field string, definition proto.Message) {
		for path, action := range resource.ActionsOf(definition) {
			if call := action.GetFlow(); call != nil {
				flow := resource.FindFlow(sub, snapshot.Flows, r.GetFlows())(call.GetId())
				checkInputs(field+"."+path+".flow.inputs", call, flow, f.Add)
			}
		}
	}
	check("subscription", r.GetSubscription())
	for i, flow := range r.GetFlows() {
		check(fmt.Sprintf("flows[%d]", i), flow)
	}
	return f
}
