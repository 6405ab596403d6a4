//go:build integration

package kafka_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/timestamppb"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (r *route) reset(t *testing.T, request *millracev1.ResetSubscriptionRequest, replayed, skipped int64) {
	t.Helper()
	request.Name = testenv.SubscriptionName(r.name)
	response, err := r.api.ResetSubscription(t.Context(), request)
	testenv.Must(t, "reset", err)
	if response.GetReplayed() != replayed || response.GetSkipped() != skipped {
		t.Fatalf("the reset answers %v, want %d replayed and %d skipped", response, replayed, skipped)
	}
}

// reject saves the subscription and makes dead letters of the values. The target then takes everything.
func (r *route) reject(t *testing.T, values ...string) {
	t.Helper()
	r.target.Answer(testenv.Always(http.StatusBadRequest))
	r.kafka.ProduceValues(t, r.name, values...)
	r.apply(t)
	r.drain(t)
	r.target.Answer(testenv.Always(http.StatusOK))
}

// redriveAll expects these to be the offsets of the messages whose letters are open.
func (r *route) redriveAll(t *testing.T, want ...int64) {
	t.Helper()
	name := testenv.SubscriptionName(r.name)
	list, err := r.api.ListDeadLetters(t.Context(), &millracev1.ListDeadLettersRequest{Parent: name, OldestFirst: true})
	testenv.Must(t, "list the dead letters", err)
	var got []int64
	for _, letter := range list.GetDeadLetters() {
		got = append(got, letter.GetOrigin().GetOffset())
	}
	if !slices.Equal(got, want) || list.GetOpen() != int64(len(want)) {
		t.Fatalf("%d letters are open, of the offsets %v; want %v", list.GetOpen(), got, want)
	}
	_, err = r.api.RedriveDeadLetters(t.Context(), &millracev1.RedriveDeadLettersRequest{Parent: name, All: true})
	testenv.Must(t, "redrive", err)
	r.api.WaitStatus(t, r.name, "through with its redrive", func(status *millracev1.SubscriptionStatus) bool {
		letters := status.GetDeadLetters()
		return letters.GetOpen() == 0 && letters.GetRedrive().GetState() == millracev1.Redrive_DONE && letters.GetRedrive().GetSucceeded() == int64(len(want))
	})
}

func (c *cluster) resetByTime(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 2)
	start := time.Now().Add(-10 * time.Hour).Truncate(time.Second)
	at := func(hour int) time.Time { return start.Add(time.Duration(hour) * time.Hour) }
	// They share a compressed batch, and one is out of order. Partition 1 stays empty.
	var records []*kgo.Record
	for n, hour := range []int{1, 2, 5, 3, 6} {
		records = append(records, &kgo.Record{Value: []byte(strconv.Itoa(n)), Timestamp: at(hour)})
	}
	c.kafka.Produce(t, r.name, records...)
	r.apply(t)
	r.expect(t, testenv.Numbers(0, 5)...)

	for hour, replayed := range map[int]int64{0: 5, 2: 4, 6: 1, 7: 0} {
		r.reset(t, &millracev1.ResetSubscriptionRequest{Time: timestamppb.New(at(hour)), ValidateOnly: true}, replayed, 0)
	}
	r.reset(t, &millracev1.ResetSubscriptionRequest{Time: timestamppb.New(at(4))}, 3, 0)
	r.expect(t, append(testenv.Numbers(0, 5), "2", "3", "4")...)
}

func (c *cluster) resetAfterOutsideReset(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(0, 10)...)
	r.apply(t)
	r.expect(t, testenv.Numbers(0, 10)...)
	c.api.Disable(t, r.name)

	c.kafka.Run(t, testenv.ConsumerGroups, "", "--group", r.group(), "--topic", r.name, "--reset-offsets", "--to-offset", "2", "--execute")
	if status := c.api.Status(t, r.name); status.GetLag().GetValue() != 8 {
		t.Errorf("after the tool's reset the status is %v, want a lag of 8", status)
	}
	r.reset(t, &millracev1.ResetSubscriptionRequest{Offsets: map[int32]int64{0: 7}}, 0, 5)
	if commits, err := c.kafka.Commits(t.Context(), r.group(), r.name); err != nil || commits[0].At != 7 {
		t.Errorf("Kafka's tools would show %v, %v; want offset 7", commits, err)
	}
	c.api.Enable(t, r.name)
	r.expect(t, append(testenv.Numbers(0, 10), "7", "8", "9")...)
}

func (c *cluster) lettersUnderRetention(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	r.reject(t, testenv.Numbers(0, 5)...)
	setRetention := func(millis string) {
		_, err := c.kafka.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: &millis}}, r.deadLetters())
		testenv.Must(t, "set the retention", err)
	}
	expectOpen := func(want int64) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(want, " open letters"), func() error {
			count, err := c.api.CountDeadLetters(t.Context(), &millracev1.CountDeadLettersRequest{Parent: testenv.SubscriptionName(r.name)})
			if err == nil && count.GetCount() != want {
				return fmt.Errorf("there are %d", count.GetCount())
			}
			return err
		})
	}
	// A discard saves the ledger, which then knows of letters that are about to go.
	_, err := c.api.DiscardDeadLetters(t.Context(), &millracev1.DiscardDeadLettersRequest{Parent: testenv.SubscriptionName(r.name), Ids: []string{"0-3"}})
	testenv.Must(t, "discard", err)
	_, err = c.kafka.Admin.DeleteRecords(t.Context(), kadm.Offsets{r.deadLetters(): {0: {Topic: r.deadLetters(), At: 2}}})
	testenv.Must(t, "delete records", err)
	expectOpen(2)
	_, err = c.api.GetDeadLetter(t.Context(), &millracev1.GetDeadLetterRequest{Name: testenv.SubscriptionName(r.name) + "/deadLetters/0-0"})
	if err == nil || !strings.Contains(err.Error(), "no such dead letter") {
		t.Errorf("showing a letter that is gone gives %v", err)
	}
	r.redriveAll(t, 2, 4)

	r.reject(t, "5")
	expectOpen(1)
	setRetention("1")
	expectOpen(0)
	r.expect(t, append(testenv.Numbers(0, 5), "2", "4", "5")...)
}

func (c *cluster) lettersUnreadable(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.CreateTopic(t, r.deadLetters(), 1)
	restore := c.deny(t, onTopic(r.deadLetters()), kadm.OpRead)
	r.reject(t, "0")
	c.api.WaitStatus(t, r.name, "running, and unable to count", func(status *millracev1.SubscriptionStatus) bool {
		return status.GetState() == millracev1.SubscriptionStatus_RUNNING && namesRight(status.GetDeadLetters().GetReason(), r.deadLetters(), kadm.OpRead)
	})
	_, err := c.api.ListDeadLetters(t.Context(), &millracev1.ListDeadLettersRequest{Parent: testenv.SubscriptionName(r.name)})
	if err == nil || !namesRight(err.Error(), r.deadLetters(), kadm.OpRead) {
		t.Errorf("listing gives %v", err)
	}
	restore()
	c.api.WaitStatus(t, r.name, "counting again", func(status *millracev1.SubscriptionStatus) bool { return status.GetDeadLetters().GetOpen() == 1 })
	r.redriveAll(t, 0)
}

// transactionMarkers has markers and aborted messages in the source, and in the dead-letter topic too.
func (c *cluster) transactionMarkers(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.CreateTopic(t, r.deadLetters(), 1)
	producer := c.kafka.Client(t, kgo.TransactionalID(r.name), kgo.TransactionTimeout(5*time.Minute))
	begin := func(value string) {
		testenv.Must(t, "begin a transaction", producer.BeginTransaction())
		for _, topic := range []string{r.name, r.deadLetters()} {
			testenv.Must(t, "produce", producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
		}
	}
	end := func(how kgo.TransactionEndTry, records int) {
		testenv.Must(t, "end a transaction", producer.EndTransaction(t.Context(), how))
		// The markers are written after the call has returned.
		testenv.Eventually(t, "the marker", func() error {
			ends, err := c.kafka.Admin.ListCommittedOffsets(t.Context(), r.name)
			if at := ends[r.name][0].Offset; err == nil && at != int64(records) {
				return fmt.Errorf("the log is stable up to %d", at)
			}
			return err
		})
	}
	begin("a")
	end(kgo.TryCommit, 2)
	r.reject(t, "b")
	begin("aborted")
	r.api.WaitStatus(t, r.name, "waiting for the transaction", func(status *millracev1.SubscriptionStatus) bool {
		return strings.Contains(status.GetSummary(), "It is waiting: a producer's transaction is open at offset 3 of partition 0")
	})
	end(kgo.TryAbort, 5)
	r.drain(t)
	r.redriveAll(t, 0, 2)

	peeked, err := c.api.PeekSubscription(t.Context(), &millracev1.PeekSubscriptionRequest{Name: testenv.SubscriptionName(r.name)})
	if m := peeked.GetMessages(); err != nil || len(m) != 2 || m[0].GetValue() != "b" || m[1].GetValue() != "a" {
		t.Errorf("a peek shows %v, %v", peeked, err)
	}

	// Counts are of offsets, as Kafka's tools have them. The age is that of a message, where one is left.
	c.api.Disable(t, r.name)
	r.reset(t, &millracev1.ResetSubscriptionRequest{Offsets: map[int32]int64{0: 3}}, 2, 0)
	if status := c.api.Status(t, r.name); status.GetLag().GetValue() != 2 || status.GetOldest() != nil || status.GetLagSeconds().GetValue() != 0 {
		t.Errorf("with no message left, the status is %v", status)
	}
	r.reset(t, &millracev1.ResetSubscriptionRequest{Offsets: map[int32]int64{0: 1}}, 2, 0)
	if status := c.api.Status(t, r.name); status.GetOldest().GetOffset() != 2 {
		t.Errorf("at a marker, the status is %v", status)
	}
	c.api.Enable(t, r.name)
	r.expect(t, "a", "b", "a", "b", "b")
}
