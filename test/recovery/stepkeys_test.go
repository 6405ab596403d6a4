package recovery_test

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// keyedTarget stores each answer under its Idempotency-Key, refusals too, and refuses a known key with another body.
type keyedTarget struct {
	mu       sync.Mutex
	refusing string
	answers  map[string]testenv.Reply
	bodies   map[string]string
	// effects are the paths of the calls that took effect.
	effects []string
}

func (g *keyedTarget) answer(ctx context.Context, d testenv.Delivery) testenv.Reply {
	g.mu.Lock()
	defer g.mu.Unlock()
	if stored, known := g.answers[d.ID]; known && g.bodies[d.ID] == string(d.Body) {
		return stored
	} else if known {
		return testenv.Reply{Status: http.StatusUnprocessableEntity}
	}
	g.bodies[d.ID] = string(d.Body)
	if d.Path == g.refusing {
		g.answers[d.ID] = testenv.Reply{Status: http.StatusBadRequest}
		return g.answers[d.ID]
	}
	g.answers[d.ID] = testenv.Reply{}
	g.effects = append(g.effects, d.Path)
	if d.Path == "/slow" {
		g.mu.Unlock()
		<-ctx.Done()
		g.mu.Lock()
	}
	return testenv.Reply{}
}

func (g *keyedTarget) refuse(path string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refusing = path
}

func (g *keyedTarget) expect(r *rig, want ...string) {
	r.t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	expectEqual(r.t, "what took effect is", g.effects, want)
}

// defineFlow gives the subscription one attempt for each step.
func (r *rig) defineFlow(steps string) *keyedTarget {
	g := &keyedTarget{answers: map[string]testenv.Reply{}, bodies: map[string]string{}}
	r.target.Answer(g.answer)
	apply := r.server.Command("apply", "-f", "-")
	apply.Stdin = strings.NewReplacer("TARGET", r.target.URL, "NAME", r.id).Replace(`
kind: Flow
id: NAME-inner
inputs: [{name: n, type: NUMBER}]
steps: [{id: send, action: {http: {url: "TARGET/send/${input.n}"}}}]
---
kind: Flow
id: NAME
steps:
  - {id: open, action: {http: {url: TARGET/open, body: id}}}
` + steps)
	testenv.ExpectResult(r.t, apply.Run(r.t), 0)
	r.sub.Retry.MaxAttempts = new(int32(1))
	r.sub.Action = &v1.Action{Kind: &v1.Action_Flow{Flow: &v1.FlowAction{Id: r.id}}}
	r.define()
	return g
}

func redrivenStepsKeepTheirKeys(r *rig) {
	target := r.defineFlow(`
  - id: each
    forEach:
      items: "[1, 2, 3]"
      steps: [{id: inner, action: {flow: {id: NAME-inner, inputs: {n: item}}}}]
  - {id: slow, action: {http: {url: TARGET/slow, timeout: 1s}}}
`)
	target.refuse("/send/2")
	r.produce("a")
	r.settle()
	target.refuse("/send/3")
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 0, 1, 0)
	target.refuse("")
	// The last step takes effect and gives no answer, so it too must keep its key.
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 0, 1, 0)
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 1, 0, 0)
	target.expect(r, "/open", "/send/1", "/send/2", "/send/3", "/slow")
}

// aStepThatTimedOutKeepsItsKey has a target that does the work too slowly, and then refuses each repeat.
func aStepThatTimedOutKeepsItsKey(r *rig) {
	r.defineFlow("  - {id: slow, action: {http: {url: TARGET/slow, timeout: 1s, outcomes: {409: REJECTED}}}}")
	r.sub.Retry.MaxAttempts = new(int32(2))
	r.define()
	var keys sync.Map
	r.target.Answer(func(ctx context.Context, d testenv.Delivery) testenv.Reply {
		if d.Path != "/slow" {
			return testenv.Reply{}
		}
		if _, known := keys.LoadOrStore(d.ID, true); !known {
			<-ctx.Done()
		}
		return testenv.Reply{Status: http.StatusConflict}
	})
	r.produce("a")
	r.settle()
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 0, 1, 0)
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 0, 1, 0)
	var seen []any
	for key := range keys.Range {
		seen = append(seen, key)
	}
	if len(seen) != 1 {
		r.t.Errorf("the step ran under the keys %v", seen)
	}
}

// redriveOfALetterWithNoSteps takes a letter as version 0.1.0 wrote it.
func redriveOfALetterWithNoSteps(r *rig) {
	target := r.defineFlow("  - {id: notify, action: {http: {url: TARGET/notify}}}")
	const id = "0-0-5be1c3a0d94f7e22"
	target.mu.Lock()
	target.answers[id+".open"], target.bodies[id+".open"] = testenv.Reply{}, `"`+id+`"`
	target.answers[id+".notify"], target.bodies[id+".notify"] = testenv.Reply{Status: http.StatusBadRequest}, "a"
	target.mu.Unlock()
	letter := &kgo.Record{Value: []byte("a")}
	for _, h := range [][2]string{
		{"format-version", "1"}, {"subscription", r.name}, {"event-id", id}, {"topic", r.id}, {"partition", "0"}, {"offset", "0"},
		{"outcome", "REJECTED"}, {"attempts", "1"}, {"step", "notify"}, {"error", "step notify: HTTP 400 Bad Request"},
	} {
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "millrace." + h[0], Value: []byte(h[1])})
	}
	r.kafka.CreateTopic(r.t, r.letterTopic(), 1)
	r.kafka.Produce(r.t, r.letterTopic(), letter)

	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 1, 0, 0)
	target.expect(r, "/notify")
}
