package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-io/millrace/internal/testenv"
)

// draftTarget follows the Idempotency-Key draft. Its work on a call to /slow with the body "slow" outlasts
// the caller, and ends once the call's repeats have been refused so many times.
type draftTarget struct {
	conflicts int

	mu       sync.Mutex
	refusals map[string]int
	finished []string
}

func (g *draftTarget) answer(ctx context.Context, d testenv.Delivery) testenv.Reply {
	g.mu.Lock()
	refusals, begun := g.refusals[d.ID]
	slow := d.Path == "/slow" && string(d.Body) == "slow"
	switch {
	case slow && !begun:
		g.refusals[d.ID] = 0
		g.mu.Unlock()
		<-ctx.Done()
		return testenv.Reply{}
	case slow && refusals < g.conflicts, string(d.Body) == "duplicate":
		g.refusals[d.ID]++
		g.mu.Unlock()
		return testenv.Reply{Status: http.StatusConflict}
	}
	defer g.mu.Unlock()
	if d.Path == "/slow" {
		g.finished = append(g.finished, string(d.Body))
	}
	return testenv.Reply{}
}

func (r *rig) followTheDraft() *draftTarget {
	// That is more than a message has attempts.
	g := &draftTarget{conflicts: 8, refusals: map[string]int{}}
	r.target.Answer(g.answer)
	return g
}

func (g *draftTarget) expect(r *rig, want ...string) {
	r.t.Helper()
	r.settle()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Equal(g.finished, want) {
		r.t.Fatalf("the target finished %q, want %q", g.finished, want)
	}
	g.finished = nil
}

func (r *rig) produceOneKey(values ...string) {
	for _, value := range values {
		r.kafka.Produce(r.t, topic, &kgo.Record{Key: []byte("k"), Value: []byte(value)})
	}
}

func (r *rig) expectGivenUp(want ...string) {
	r.t.Helper()
	var got []string
	for _, letter := range r.kafka.WaitRecords(r.t, deadLetter, len(want)) {
		got = append(got, string(letter.Value)+" after "+header(letter, "millrace.attempts"))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the dead letters are %q, want %q", got, want)
	}
}

func (r *rig) applyKeyed(action string) {
	r.t.Helper()
	testenv.ExpectResult(r.t, r.withManifest(`
kind: Flow
id: f
steps:
  - {id: first, action: {http: {url: TARGET/quick, body: "1"}}}
  - try:
      attempts: 2
      steps: [{id: second, action: {http: {url: TARGET/slow, timeout: 1s}}}]
      catch: [{id: third, action: {http: {url: TARGET/slow, body: "'caught'"}}}]
---
kind: Subscription
id: s
connection: main
topic: payments
enabled: true
ordering: KEY
retry: {initialBackoff: 10ms, maxBackoff: 20ms}
action: `+action, "apply"), 0)
}

func TestAConflictAfterACallOfUnknownOutcomeKeepsTheOrder(t *testing.T) {
	r := standalone(t, 1)
	target := r.followTheDraft()

	r.applyKeyed(`{flow: {id: f}}`)
	r.produceOneKey("slow", "next")
	target.expect(r, "slow", "next")

	r.applyKeyed(`{http: {url: TARGET/slow, timeout: 1s}}`)
	r.produceOneKey("slow", "next", "duplicate", "last")
	target.expect(r, "slow", "next", "last")
	r.expectGivenUp("duplicate after 1")
}

func TestAConflictWithRetryAfterIsTriedAgainThen(t *testing.T) {
	r := standalone(t, 1)
	r.target.Answer(func(_ context.Context, _ testenv.Delivery) testenv.Reply {
		if len(r.target.Deliveries()) == 1 {
			return testenv.Reply{Status: http.StatusConflict, Header: http.Header{"Retry-After": {"1"}}}
		}
		return testenv.Reply{}
	})
	r.applyKeyed(`{http: {url: TARGET}}`)
	r.produceOneKey("first", "next")
	r.expectBodies("first", "first", "next")
	if got := r.target.Deliveries(); got[1].Time.Sub(got[0].Time) < time.Second {
		t.Errorf("it was tried again after %v", got[1].Time.Sub(got[0].Time))
	}
}

func TestAConflictIsInDoubtAfterACrashAndNotAfterAStop(t *testing.T) {
	r := standalone(t, 1)
	target := r.followTheDraft()
	r.applyKeyed(`{http: {url: TARGET/slow}}`)
	r.produceOneKey("first")
	target.expect(r, "first")

	r.server.Stop(t)
	r.produceOneKey("duplicate")
	r.server.Start(t)
	r.expectGivenUp("duplicate after 1")
	if conflicts := len(r.target.Deliveries()) - 1; conflicts != 1 {
		t.Errorf("after a clean stop, a plain conflict took %d calls", conflicts)
	}

	r.produceOneKey("slow", "next")
	r.target.Wait(t, 3)
	r.settleUpTo(2)
	r.server.Kill(t)
	r.server.Start(t)
	target.expect(r, "slow", "next")
	r.expectGivenUp("duplicate after 1")
}

// settleUpTo waits until the commit has reached an offset.
func (r *rig) settleUpTo(offset int64) {
	testenv.Eventually(r.t, "the commit", func() error {
		commits, err := r.kafka.Commits(r.t.Context(), group, topic)
		if err == nil && commits[0].At < offset {
			err = fmt.Errorf("it is at %d", commits[0].At)
		}
		return err
	})
}

func TestASecretEchoedInHTMLIsShownNowhere(t *testing.T) {
	r := standalone(t, 1)
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		echo := strings.NewReplacer("&", "&amp;", "<", "&lt;", "'", "&#x27;", `"`, "&#034;", "/", "&#47;").Replace(d.Header.Get("X-Key"))
		return testenv.Reply{Status: http.StatusBadRequest, Body: "<p>bad key " + echo + "</p>"}
	})
	r.Define(t, testenv.Secret("key", `hunter2&<'"/hunter2`))
	r.applyKeyed(`{http: {url: TARGET, headers: {X-Key: "${secret.key}"}}}`)
	r.produce("a")
	r.settle()
	shown := map[string]string{
		"the dead letter": header(r.kafka.WaitRecords(t, deadLetter, 1)[0], "millrace.error"), "the log": r.server.Log(t),
		"the status": r.Status(t, "s").String(), "the traces": r.server.CLI(t, "traces", "s", "-o", "json").Stdout,
	}
	for place, text := range shown {
		if strings.Contains(text, "hunter2") || !strings.Contains(text, "bad key [secret]") {
			t.Errorf("%s shows %s", place, text)
		}
	}
}
