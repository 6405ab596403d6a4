package sql_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (l *live) waitNotice(part string) {
	l.t.Helper()
	l.client.WaitStatus(l.t, "s", "with a notice", func(s *v1.SubscriptionStatus) bool {
		return slices.ContainsFunc(s.GetNotices(), func(n *v1.Notice) bool { return strings.Contains(n.GetText(), part) })
	})
}

// restored takes the rows and their positions back to an earlier state, as a restore of the database does.
func restored(r *rig) {
	l, server := r.standalone()
	r.create("n INTEGER", "n")
	l.define()
	l.produce(100)
	l.expectOnce()
	r.Do(r.t, "CREATE TABLE earlier AS SELECT * FROM millrace_positions")
	l.produce(100)
	l.expectOnce()

	server.Kill(r.t)
	r.Do(r.t, "DELETE FROM t WHERE n >= 100", "DELETE FROM millrace_positions", "INSERT INTO millrace_positions SELECT * FROM earlier")
	server.Start(r.t)
	l.waitRows(200) // No new message is needed.
	l.expectOnce()
	l.waitNotice("25 messages of partition 0 are read again, from offset 25")

	l.client.Disable(r.t, "s")
	r.Do(r.t, "DELETE FROM t", "DROP TABLE millrace_positions")
	l.client.Enable(r.t, "s")
	l.waitRows(200)
	l.expectOnce()
}

// produceTo writes one more message to a partition, and waits for its row.
func (l *live) produceTo(partition int32) {
	l.t.Helper()
	l.kafka.Produce(l.t, topic, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"n":%d}`, l.sent)})
	l.sent++
	l.kafka.WaitCommitted(l.t, group, topic)
}

// movedToACopy goes to another address, whose copy is from before one partition's first write.
func movedToACopy(r *rig) {
	l, _ := r.standalone()
	r.create("n INTEGER", "n")
	l.define()
	l.produceTo(0)
	r.Do(r.t, r.Kind.PositionDDL("copied"), "INSERT INTO copied SELECT * FROM millrace_positions")
	l.produceTo(0)
	l.produceTo(1)

	l.client.Disable(r.t, "s")
	r.Do(r.t, "DELETE FROM t WHERE n > 0")
	r.spec.PositionTable = "copied"
	l.define()
	l.waitRows(3)
	r.expect("SELECT n FROM t ORDER BY n", "0", "1", "2")
}

// restoredAcrossAReset must not pass over the rows from before the reset in silence.
func restoredAcrossAReset(r *rig) {
	l, server := r.standalone()
	r.create("n INTEGER", "n")
	l.define()
	l.produceTo(0)
	l.produceTo(0)
	testenv.ExpectResult(r.t, server.CLI(r.t, "reset", "s", "--to", "latest"), 0)
	l.produceTo(0)

	r.Do(r.t, "DELETE FROM t WHERE n > 0", "UPDATE millrace_positions SET generation = 0, floor_offset = 1 WHERE partition_id = 0")
	l.kafka.Produce(r.t, topic, &kgo.Record{Value: fmt.Appendf(nil, `{"n":%d}`, l.sent)})
	l.sent++
	l.client.WaitStatus(r.t, "s", "blocked, with the command", func(s *v1.SubscriptionStatus) bool {
		return s.GetState() == v1.SubscriptionStatus_BLOCKED && strings.Contains(s.GetReason(), "--offset 0:1`")
	})
	testenv.ExpectResult(r.t, server.CLI(r.t, "reset", "s", "--offset", "0:1"), 0)
	l.waitRows(4)
	r.expect("SELECT n FROM t ORDER BY n", "0", "1", "2", "3")
}

// positionsDropped must neither write all rows again nor guess that they are there.
func positionsDropped(r *rig) {
	l, server := r.standalone()
	r.create("n INTEGER", "n")
	l.define()
	l.produce(100)
	l.expectOnce()
	r.Do(r.t, "DROP TABLE millrace_positions")
	for partition := range int32(partitions) {
		l.kafka.Produce(r.t, topic, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"n":%d}`, l.sent)})
		l.sent++
		offset := fmt.Sprintf("%d:25", partition)
		l.client.WaitStatus(r.t, "s", "blocked, with the command", func(s *v1.SubscriptionStatus) bool {
			return s.GetState() == v1.SubscriptionStatus_BLOCKED && strings.Contains(s.GetReason(), "use --offset "+offset)
		})
		testenv.ExpectResult(r.t, server.CLI(r.t, "reset", "s", "--offset", offset), 0)
		l.kafka.WaitCommitted(r.t, group, topic)
	}
	l.expectOnce()
}

// notLost leaves the position table behind the subscription in each way that is no loss.
func notLost(r *rig) {
	l, server := r.standalone()
	r.create("n INTEGER", "n")
	l.sub.Filter = &v1.Filter{Condition: "value.n < 40"}
	l.define()
	l.produce(100)
	l.kafka.WaitCommitted(r.t, group, topic)
	l.sub.Filter = nil
	l.define()
	server.Restart(r.t)
	l.produce(partitions)
	l.kafka.WaitCommitted(r.t, group, topic)

	r.spec.PositionTable = "other_positions"
	l.define()
	l.produce(partitions)
	l.kafka.WaitCommitted(r.t, group, topic)

	// A reset on another cluster raises the generation there.
	first := l.kafka
	for _, kafka := range []*testenv.EmbeddedKafka{testenv.StartEmbeddedKafka(r.t, kfake.ClusterID("other")), first} {
		l.kafka = kafka
		if kafka != first {
			kafka.CreateTopic(r.t, topic, partitions)
		}
		l.client.Define(r.t, testenv.Connection("main", kafka.Addrs...))
		if kafka != first {
			testenv.ExpectResult(r.t, server.CLI(r.t, "reset", "s", "--to", "earliest"), 0)
		}
		l.produce(partitions)
		kafka.WaitCommitted(r.t, group, topic)
	}
	r.expect("SELECT count(*), count(DISTINCT n) FROM t", "56|56")
}
