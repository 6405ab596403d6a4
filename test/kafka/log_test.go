//go:build integration

package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (c *cluster) transactions(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	begin := func(producer *kgo.Client, values ...string) {
		testenv.Must(t, "begin a transaction", producer.BeginTransaction())
		for _, value := range values {
			testenv.Must(t, "produce", producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.name, Value: []byte(value)}).FirstErr())
		}
	}
	end := func(producer *kgo.Client, how kgo.TransactionEndTry) {
		testenv.Must(t, "end a transaction", producer.EndTransaction(t.Context(), how))
	}
	a := c.kafka.Client(t, kgo.TransactionalID("a"), kgo.TransactionTimeout(5*time.Minute))
	b := c.kafka.Client(t, kgo.TransactionalID("b"), kgo.TransactionTimeout(5*time.Minute))

	// Two producers interleave, and one commits again after an abort.
	begin(a, "aborted 1", "aborted 2")
	begin(b, "1", "2")
	end(a, kgo.TryAbort)
	begin(a, "3")
	end(b, kgo.TryCommit)
	end(a, kgo.TryCommit)
	r.apply(t)
	r.expect(t, "1", "2", "3")

	begin(a, "aborted 3")
	c.kafka.ProduceValues(t, r.name, "4")
	testenv.Consistently(t, time.Second, "nothing runs behind an open transaction", func() error {
		if got := testenv.Bodies(r.target.Deliveries()); len(got) != 3 {
			return fmt.Errorf("the target received %q", got)
		}
		return nil
	})
	end(a, kgo.TryAbort)

	// The log ends with nothing to deliver, which the commit must pass all the same.
	begin(b, "aborted 4")
	end(b, kgo.TryAbort)
	r.expect(t, "1", "2", "3", "4")
}

func (c *cluster) compaction(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1, "cleanup.policy", "compact", "min.cleanable.dirty.ratio", "0.01", "segment.ms", "60000")
	// Keys that recur and keys that do not leave holes at a batch's start, middle and end.
	var records []*kgo.Record
	for n := range 300 {
		key := "recurring-" + strconv.Itoa(n%5)
		if n%17 == 3 {
			key = "single-" + strconv.Itoa(n)
		}
		records = append(records, &kgo.Record{Key: []byte(key), Value: []byte(strconv.Itoa(n)), Timestamp: time.Now().Add(-time.Hour)})
	}
	for batch := range slices.Chunk(records, 10) {
		c.kafka.Produce(t, r.name, batch...)
	}
	// Its later timestamp closes the segment, and only closed segments are compacted.
	c.kafka.Produce(t, r.name, kgo.KeyStringRecord("last", "last"))

	var kept []string
	testenv.Eventually(t, "compaction", func() error {
		kept = nil
		for _, record := range c.kafka.Read(t, r.name) {
			kept = append(kept, string(record.Value))
		}
		if len(kept) > len(records) {
			return errors.New("every message is still there")
		}
		return nil
	})
	r.apply(t)
	r.expect(t, kept...)
}

func (c *cluster) retention(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1, "retention.ms", "-1")
	produceOld := func(values []string) {
		var records []*kgo.Record
		for _, value := range values {
			records = append(records, &kgo.Record{Value: []byte(value), Timestamp: time.Now().Add(-24 * time.Hour)})
		}
		c.kafka.Produce(t, r.name, records...)
	}
	produceOld(testenv.Numbers(0, 5))
	r.apply(t)
	r.expect(t, testenv.Numbers(0, 5)...)
	c.api.Disable(t, r.name)

	produceOld(testenv.Numbers(5, 142))
	_, err := c.kafka.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, r.name)
	testenv.Must(t, "shorten the retention", err)
	testenv.Eventually(t, "retention to remove the old messages", func() error {
		starts, err := c.kafka.Admin.ListStartOffsets(t.Context(), r.name)
		if start := starts[r.name][0].Offset; err == nil && start != 142 {
			return fmt.Errorf("the log starts at %d", start)
		}
		return err
	})
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(142, 145)...)

	c.api.WaitStatus(t, r.name, "behind by only the 3 messages that exist", func(status *millracev1.SubscriptionStatus) bool {
		return status.GetLag().GetValue() == 3
	})
	c.api.Enable(t, r.name)
	r.expect(t, append(testenv.Numbers(0, 5), testenv.Numbers(142, 145)...)...)
	r.waitNotice(t, "137")
}

// topicChanges uses LATEST, under which a wrong start would skip what was written first.
func (c *cluster) topicChanges(t *testing.T) {
	r := c.route(t)
	r.spec.StartFrom = millracev1.Subscription_LATEST.Enum()
	r.spec.MaxConcurrency = new(int32(2))
	r.apply(t)
	c.api.WaitStatus(t, r.name, "waiting for its topic", func(status *millracev1.SubscriptionStatus) bool {
		return status.GetState() == millracev1.SubscriptionStatus_PENDING && strings.Contains(status.GetReason(), r.name)
	})

	var want []string
	write := func(change string, partition int32, values []string) {
		began := time.Now()
		var records []*kgo.Record
		for _, value := range values {
			records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
		}
		c.kafka.Produce(t, r.name, records...)
		want = append(want, values...)
		r.expect(t, want...)
		t.Logf("a %s topic was picked up in %s", change, time.Since(began).Round(100*time.Millisecond))
	}

	// This fails if waiting for the topic has created it.
	c.kafka.CreateTopic(t, r.name, 1)
	write("new", 0, testenv.Numbers(0, 5))

	_, err := c.kafka.Admin.UpdatePartitions(t.Context(), 3, r.name)
	testenv.Must(t, "add partitions", err)
	c.kafka.WaitPartitions(t, r.name, 3)
	write("grown", 2, testenv.Numbers(5, 10))

	// The new log is longer than the old position, so no offset is out of range to give it away.
	_, err = c.kafka.Admin.DeleteTopic(t.Context(), r.name)
	testenv.Must(t, "delete the topic", err)
	// Under ZooKeeper the name stays taken for a moment.
	testenv.Eventually(t, "the topic to be created again", func() error {
		_, err := c.kafka.Admin.CreateTopic(t.Context(), 1, 1, nil, r.name)
		return err
	})
	c.kafka.WaitPartitions(t, r.name, 1)
	write("re-created", 0, testenv.Numbers(10, 30))
	r.waitNotice(t, "beginning")
	if deliveries := r.target.Deliveries(); deliveries[0].ID == deliveries[10].ID {
		t.Errorf("offset 0 of both topics has the Idempotency-Key %s", deliveries[0].ID)
	}
}
