package e2e_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestLatestMissesNothingThatIsWrittenBeforeAWorkerComes(t *testing.T) {
	r := cluster(t, 1)
	r.sub.StartFrom = nil
	r.produce("before")
	r.define()
	r.produce("a")
	r.Disable(t, "s")
	r.produce("b")
	r.Enable(t, "s")
	r.worker()
	r.expectBodies("a", "b")
}

func TestLatestDoesNotGoByTimestampsWhereAWorkerAnswers(t *testing.T) {
	r := standalone(t, 1)
	r.sub.StartFrom = nil
	r.kafka.Produce(t, topic, &kgo.Record{Value: []byte("before"), Timestamp: time.Now().Add(time.Hour)})
	r.define()
	r.kafka.Produce(t, topic, &kgo.Record{Value: []byte("after"), Timestamp: time.Now().Add(-time.Hour)})
	r.expectBodies("after")
}

// otherCluster has the topic too.
func otherCluster(t *testing.T, id string) *testenv.EmbeddedKafka {
	other := testenv.StartEmbeddedKafka(t, kfake.ClusterID(id))
	other.CreateTopic(t, topic, 1)
	return other
}

func (r *rig) moveTo(kafka *testenv.EmbeddedKafka) {
	r.kafka = kafka
	r.Define(r.t, testenv.Connection("main", kafka.Addrs...))
}

func TestEachClusterHasItsOwnPosition(t *testing.T) {
	r := standalone(t, 1)
	first, empty, full := r.kafka, otherCluster(t, "empty"), otherCluster(t, "full")
	r.define()
	r.produce("a")
	r.expectBodies("a")

	r.moveTo(empty)
	r.produce("b")
	r.expectBodies("a", "b")

	full.ProduceValues(t, topic, "a copy", "c")
	r.moveTo(full)
	r.waitReason(v1.SubscriptionStatus_BLOCKED, "millrace reset s --env dev --to")
	for _, repeated := range []bool{false, true} {
		reset, err := r.ResetSubscription(t.Context(), &v1.ResetSubscriptionRequest{
			Name: testenv.SubscriptionName("s"), Offsets: map[int32]int64{0: 1}, RequestId: "once",
		})
		if err != nil || reset.GetRepeated() != repeated {
			t.Fatalf("the reset gives %v, %v", reset, err)
		}
	}
	r.expectBodies("a", "b", "c")

	// With the commits gone, only the copies in etcd know where each was.
	want := []string{"a", "b", "c"}
	for _, kafka := range []*testenv.EmbeddedKafka{first, empty, full} {
		_, err := kafka.Admin.DeleteGroup(t.Context(), group)
		testenv.Must(t, "delete the group", err)
		kafka.ProduceValues(t, topic, "again")
		r.moveTo(kafka)
		want = append(want, "again")
		r.expectBodies(want...)
	}
}
