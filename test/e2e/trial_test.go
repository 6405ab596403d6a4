package e2e_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestAMadeUpMessageGoesThroughAnUnsavedFlow(t *testing.T) {
	r := standalone(t, 1)
	const secret = `hunter2/"quoted"`
	r.Define(t, testenv.Secret("token", secret))
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		return testenv.Reply{Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"case": 7, "echo": ` + string(d.Body) + `}`}
	})
	unsaved := strings.Replace(caseFlow, "body: input}", `body: '[input, "${secret.token}"]'}`, 1) + caseSubscription + "filter: {condition: value.amount > 0}\n"
	test := func(exitCode int, args []string, parts ...string) {
		t.Helper()
		result := r.withManifest(unsaved, append([]string{"test"}, args...)...)
		if testenv.ExpectResult(t, result, exitCode, parts...); strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("the secret is in %+v", result)
		}
	}
	large := []string{"-m", `{"amount": 12.50}`}
	test(0, large, "PASSED", `{"amount":12.50}`, "[secret]", "open (http): not run", "Nothing was sent",
		"was tested only in part", "notify (http): cannot tell", "Add --assume 'open=JSON'")
	test(0, append(large, "--assume", `open={"body": {"case": 4711}}`), "/notify/4711")
	test(2, append(large, "--assume", "opne={}"), `"opne"`, "is not a step whose output can be assumed", "notify, open")
	test(0, []string{"-m", `{"amount": 0}`}, "DROPPED", "the condition is false")
	test(7, []string{"-m", `{"amount":`}, "ERROR", "JSON")
	test(7, []string{"-m", `{"amount": true}`}, "FAILED")
	test(2, []string{"--run"}, "give a message")
	if got := r.target.Deliveries(); len(got) > 0 {
		t.Fatalf("a preview sent %q", calls(got))
	}

	test(0, append(large, "--run"), "notify (http): SUCCEEDED in", "[secret]")
	if got := calls(r.target.Deliveries()); len(got) != 2 || !strings.Contains(got[0], "hunter2") || !slices.Contains(got, "/notify/7 12.50") {
		t.Errorf("the target got %q", got)
	}
	r.target.Answer(testenv.Always(http.StatusInternalServerError))
	test(7, append(large, "--run"), "step open", "500")

	unsaved = strings.Replace(unsaved, "input.amount >", "input.sum >", 1)
	test(2, large, ":9: ", "there is no input.sum")
	unsaved = strings.Replace(caseFlow, "id: notify", "id: onError", 1) + caseSubscription
	test(2, large, "the idempotency key of an error handler")
	unsaved = "{kind: Subscription, id: s, connection: main, topic: " + topic + ", action: {publish: {topic: absent}}}"
	test(7, large, `its test: publish: topic "absent" does not exist`)
	testenv.ExpectResult(t, r.server.CLI(t, "get", "flow", "open-case"), 3, "does not exist")
	if commits, _ := r.kafka.Commits(t.Context(), group, topic); len(commits) > 0 {
		t.Errorf("the group has the commits %v", commits)
	}
}
