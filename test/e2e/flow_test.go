package e2e_test

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

// withManifest runs a command on a manifest, in which TARGET stands for the target's URL.
func (r *rig) withManifest(text string, args ...string) testenv.Result {
	r.t.Helper()
	command := r.server.Command(append(args, "-f", "-")...)
	command.Stdin = strings.ReplaceAll(text, "TARGET", r.target.URL)
	return command.Run(r.t)
}

func calls(deliveries []testenv.Delivery) (lines []string) {
	for _, d := range deliveries {
		lines = append(lines, d.Path+" "+string(d.Body))
	}
	return lines
}

const (
	caseFlow = `
kind: Flow
id: open-case
inputs: [{name: amount, type: NUMBER}, {name: note, optional: true}]
steps:
  - id: open
    action: {http: {url: TARGET/open, body: input}}
  - if:
      condition: input.amount > 10
      then:
        - id: notify
          action: {http: {url: "TARGET/notify/${steps.open.body.case}", body: input.amount}}
---`
	caseSubscription = `
kind: Subscription
id: s
connection: main
topic: payments
enabled: true
format: JSON
retry: {maxAttempts: 3, initialBackoff: 10ms}
action: {flow: {id: open-case, inputs: {amount: value.amount, note: value.note}}}
`
)

func TestAFlowResumesAtTheFailedStepAndEachStepHasItsAttempts(t *testing.T) {
	r := standalone(t, 1)
	var opens atomic.Int32
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		if d.Path == "/open" && opens.Add(1) > 2 {
			return testenv.Reply{Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"case": "a b"}`}
		}
		return testenv.Reply{Status: http.StatusInternalServerError}
	})
	testenv.ExpectResult(t, r.withManifest(caseFlow+caseSubscription, "apply"), 0, "flow/open-case created")
	r.produce(`{"amount": 12.50}`, `{"amount": "12"}`)
	r.settle()
	want := slices.Concat(slices.Repeat([]string{`/open {"amount":12.50}`}, 3), slices.Repeat([]string{"/notify/a b 12.50"}, 3))
	if got := calls(r.target.Deliveries()); !slices.Equal(got, want) {
		t.Errorf("the target got %q, want %q", got, want)
	}
	letters := r.kafka.WaitRecords(t, deadLetter, 2)
	if step, cause := header(letters[0], "millrace.step"), header(letters[1], "millrace.error"); step != "notify" || !strings.Contains(cause, "takes number, and got string") {
		t.Errorf("the dead letters have the step %q and the error %q", step, cause)
	}
}

func TestAfterACrashAFlowRunsAgainWithTheSameKeys(t *testing.T) {
	r := cluster(t, 1)
	first, held := r.worker(), newGate()
	r.target.Answer(func(ctx context.Context, d testenv.Delivery) testenv.Reply {
		if d.Path != "/open" {
			return held.hold(ctx, d)
		}
		return testenv.Reply{Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"case": 1}`}
	})
	testenv.ExpectResult(t, r.withManifest(caseFlow+caseSubscription, "apply"), 0, "created")
	r.produce(`{"amount": 11}`)
	r.target.Wait(t, 2)
	first.Kill(t)
	close(held.opened)
	r.worker()
	got := r.target.Wait(t, 4)
	if got[0].ID != got[2].ID || got[1].ID != got[3].ID || got[0].ID == got[1].ID {
		t.Errorf("the keys are %s, %s, %s and %s", got[0].ID, got[1].ID, got[2].ID, got[3].ID)
	}
}

func TestFlowsAndTheirUsersAreCheckedTogether(t *testing.T) {
	r := standalone(t, 1)
	testenv.ExpectResult(t, r.withManifest(caseSubscription, "apply"), 2, `flow "open-case" does not exist`)
	testenv.ExpectResult(t, r.withManifest(caseFlow+caseSubscription, "apply"), 0, "created")
	loop := func(id, other string) string {
		return "kind: Flow\nid: " + id + "\nsteps: [{id: go, action: {flow: {id: " + other + "}}}]\n---\n"
	}
	for _, bad := range [][2]string{
		{strings.Replace(caseSubscription, "amount: value.amount,", "", 1), `needs the input "amount"`},
		{strings.Replace(caseSubscription, "note:", "notes:", 1), "has no such input; it has amount, note"},
		{strings.Replace(caseFlow, ", optional: true}", "}, {name: owner}", 1), `would break subscription "s"`},
		{strings.Replace(caseFlow, "body: input}", "body: steps.notify}", 1), "there is no steps.notify here"},
		{strings.Replace(caseFlow, "input.amount >", "input.sum >", 1), "only amount, note"},
		{strings.Replace(caseFlow, "id: notify", "id: open", 1), "the id of another step"},
		{strings.Replace(caseFlow, "http: {url: TARGET/open, body: input}", "publish: {topic: payments}", 1), "would feed itself"},
		{loop("a", "b") + loop("b", "a"), "a → b → a"},
	} {
		testenv.ExpectResult(t, r.withManifest(bad[0], "apply"), 2, bad[1])
	}
	testenv.ExpectResult(t, r.server.CLI(t, "delete", "flow", "open-case"), 6, `is used by subscription "s"`)

	// A change of the flow alone reaches the running subscription.
	testenv.ExpectResult(t, r.withManifest(strings.Replace(caseFlow, "/open", "/new", 1), "apply"), 0, "updated")
	r.produce(`{"amount": 1, "note": "n"}`)
	if got := calls(r.target.Wait(t, 1)); got[0] != `/new {"amount":1,"note":"n"}` {
		t.Errorf("the target got %q", got)
	}
}

func TestTheAvroRoutingExample(t *testing.T) {
	r := standalone(t, 1)
	for _, name := range []string{"shipments", "shipments.eu", "shipments.world", "parcels.dangerous"} {
		r.kafka.CreateTopic(t, name, 1)
	}
	example, err := filepath.Abs("../../examples/avro-routing.yaml")
	testenv.Must(t, "finding the example", err)
	testenv.ExpectResult(t, r.server.CLI(t, "apply", "-f", example), 0, "created")
	const eu = `{"id":9007199254740993,"region":"EU","parcels":[{"code":"A1","dangerous":true},{"code":"A2","dangerous":false}]}`
	const us = `{"id":2,"region":"US","parcels":[]}`
	testenv.ExpectResult(t, r.server.CLI(t, "test", "subscription", "route-shipments", "-m", eu), 0, "dangerous[0].report (publish): not run")
	r.Enable(t, "route-shipments")
	for _, shipment := range []string{eu, us} {
		testenv.ExpectResult(t, r.server.CLI(t, "publish", "main", "shipments", "--format", "avro", "--schema", "shipment", shipment), 0, "published")
	}
	r.kafka.WaitCommitted(t, "millrace.dev.route-shipments", "shipments")
	for name, want := range map[string]string{"shipments.eu": eu, "shipments.world": us, "parcels.dangerous": `{"parcel":"A1","shipment":9007199254740993}`} {
		if got := r.kafka.Read(t, name); len(got) != 1 || string(got[0].Value) != want {
			t.Errorf("%s has %v, want %s", name, got, want)
		}
	}
}
