package recovery_test

import (
	"context"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// waitBlockers waits for n blockers, of which the first waits for this.
func (r *rig) waitBlockers(n int, wait v1.UnfinishedMessage_Wait) []*v1.UnfinishedMessage {
	r.t.Helper()
	return r.waitStatus("held up", func(s *v1.SubscriptionStatus) bool {
		return len(s.GetBlockers()) == n && s.GetBlockers()[0].GetWaitsFor() == wait
	}).GetBlockers()
}

func (r *rig) skip(id string) *v1.SkipMessageResponse {
	r.t.Helper()
	response, err := r.SkipMessage(r.t.Context(), &v1.SkipMessageRequest{Name: r.name, Id: id})
	testenv.Must(r.t, "skip", err)
	return response
}

func (r *rig) refuseSkip(partition int32, offset int64, part string) {
	r.t.Helper()
	_, err := r.SkipMessage(r.t.Context(), &v1.SkipMessageRequest{Name: r.name, Partition: &partition, Offset: &offset})
	testenv.ExpectError(r.t, err, codes.FailedPrecondition, part)
}

func skipAKey(r *rig) {
	r.sub.Ordering = v1.Subscription_KEY.Enum()
	r.backOff(time.Hour)
	r.answer("bad", http.StatusInternalServerError)
	r.kafka.Produce(r.t, r.id,
		kgo.KeyStringRecord("a", "bad a"), kgo.KeyStringRecord("b", "bad b"), kgo.KeyStringRecord("c", "bad c"),
		kgo.KeyStringRecord("a", "next a"), kgo.KeyStringRecord("d", "free"))
	r.define()
	r.target.Wait(r.t, 4)
	blockers := r.waitBlockers(3, v1.UnfinishedMessage_RETRY)
	if b := blockers[0]; b.GetKey() != "a" || b.GetOffset() != 0 || b.GetAttempts() != 1 || !hasAll(b.GetError(), "500") || b.GetId() != r.target.Deliveries()[0].ID {
		r.t.Errorf("the first blocker is %v", b)
	}
	r.refuseSkip(0, 3, "holds nothing up")
	r.refuseSkip(0, 99, "holds nothing up")
	r.refuseSkip(2, 0, "no partition 2")
	r.rest(http.MethodPost, ":skip", `{"partition": 0, "offset": 0, "validateOnly": true}`)
	r.expectOpen()

	if response := r.skip(blockers[0].GetId()); response.GetMessage().GetKey() != "a" || response.GetDeadLetterTopic() != r.letterTopic() {
		r.t.Errorf("the skip answers %v", response)
	}
	if letter := r.expectOpen(0)[0]; !hasAll(letter.GetError(), "skipped by", "a retry", "500") || letter.GetAttempts() != 1 {
		r.t.Errorf("the letter is %v", letter)
	}
	expectEqual(r.t, "the target got", testenv.Bodies(r.target.Wait(r.t, 5)[3:]), []string{"free", "next a"})
	r.refuseSkip(0, 0, "done already")
	r.waitBlockers(2, v1.UnfinishedMessage_RETRY)

	// Only what is unfinished counts as skipped, and an id does not outlast the reset.
	r.waitLeft(2)
	r.reset(`{"to": "LATEST"}`, 0, 2)
	_, err := r.SkipMessage(r.t.Context(), &v1.SkipMessageRequest{Name: r.name, Id: blockers[1].GetId()})
	testenv.ExpectError(r.t, err, codes.FailedPrecondition, "before a reset")
	r.Disable(r.t, r.id)
	r.refuseSkip(0, 1, "is disabled")
}

func skipAPartition(r *rig) {
	r.sub.MaxConcurrency = new(int32(2))
	r.backOff(time.Hour)
	r.answer("bad", http.StatusServiceUnavailable)
	r.kafka.Produce(r.t, r.id, &kgo.Record{Partition: 1, Value: []byte("bad")}, &kgo.Record{Partition: 1, Value: []byte("next")})
	r.define()
	r.waitSummary("blocked and 2 messages", "offset 0 of partition 1 waits for the target", "503")
	r.rest(http.MethodPost, ":skip", `{"partition": 1, "offset": 0}`)
	r.expectBodies(0, "bad", "next")
	r.waitSummary("It has caught up")
	r.expectFound(&v1.ListDeadLettersRequest{Error: "skipped"}, 0)
}

func skipARun(r *rig) {
	hungUp := make(chan struct{})
	r.target.Answer(func(ctx context.Context, d testenv.Delivery) testenv.Reply {
		if d.Offset == 0 {
			<-ctx.Done()
			close(hungUp)
		}
		return testenv.Reply{}
	})
	r.produce("hangs", "next")
	r.define()
	r.skip(r.waitSummary("held up", "offset 0 of partition 0 waits for its run to end").GetBlockers()[0].GetId())
	<-hungUp
	r.expectBodies(0, "hangs", "next")
	r.expectOpen(0)
}

func skipARedrivenMessage(r *rig) {
	r.sub.MaxConcurrency = new(int32(2))
	r.backOff(time.Hour)
	r.produce("first")
	r.define()
	r.settle()
	r.reject("bad", "good")
	r.answer("bad", http.StatusInternalServerError)
	redrive := r.startRedrive(&v1.RedriveDeadLettersRequest{All: true})
	blocker := r.waitSummary("in a redrive, offset 1 of partition 0 waits for a retry").GetBlockers()[0]
	r.skip(blocker.GetId())
	r.expectDone(redrive, 1, 1, 0)
	r.expectOpen(1)
	_, err := r.SkipMessage(r.t.Context(), &v1.SkipMessageRequest{Name: r.name, Id: blocker.GetId()})
	testenv.ExpectError(r.t, err, codes.FailedPrecondition, "is over")
}

// skipPastTheRegistry skips a message that the filter cannot judge, and that the scheduler has therefore not seen.
func skipPastTheRegistry(r *rig) {
	registry := testenv.StartRegistry(r.t, nil)
	schema := registry.Register(testenv.Registered{Subject: "s", Text: `"string"`})
	registry.Fail(http.StatusServiceUnavailable)
	r.useRegistry(registry)
	r.sub.Filter = &v1.Filter{Condition: `value != "dropped"`}
	r.produce(schema.Frame("\x02a"))
	r.define()
	blocker := r.waitSummary("blocked", "waits for the schema registry").GetBlockers()[0]
	r.skip(blocker.GetId())
	r.settle()
	r.expectOpen(0)

	redrive := r.startRedrive(&v1.RedriveDeadLettersRequest{All: true})
	r.waitRedrive(redrive, v1.Redrive_WAITING)
	registry.Intercept(nil)
	r.expectDone(redrive, 1, 0, 0)
	r.expectBodies(0, `"a"`)
}

// useRegistry makes the format AVRO, through a connection of the subscription's own.
func (r *rig) useRegistry(registry *testenv.Registry) {
	connection := testenv.Connection(r.id, r.kafka.Addrs...)
	connection.GetConnection().SchemaRegistry = &v1.SchemaRegistry{Url: registry.URL}
	r.Define(r.t, connection)
	r.sub.Connection, r.sub.Format = r.id, v1.Format_AVRO.Enum()
}
