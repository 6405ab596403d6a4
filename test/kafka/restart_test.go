//go:build integration

package kafka_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// TestRestarts stops and kills each process in the middle of a backlog. It has a broker of its own.
func TestRestarts(t *testing.T) {
	t.Parallel()
	const partitions, backlog = 4, 200
	c := startCluster(t, testenv.StartApacheKafka(t, testenv.KafkaOptions{}), 2)
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, partitions)
	r.target.Answer(func(context.Context, testenv.Delivery) testenv.Reply {
		time.Sleep(20 * time.Millisecond) // So that the backlog outlasts the signal.
		return testenv.Reply{}
	})
	r.spec.MaxConcurrency = new(int32(partitions))
	// A new broker has no group coordinator yet. Even so, nothing written after apply may be missed.
	r.spec.StartFrom = millracev1.Subscription_LATEST.Enum()
	r.apply(t)

	written := 0
	for _, victim := range []struct {
		name      string
		processes []*testenv.Process
	}{
		{"the control plane", []*testenv.Process{c.control.Process}},
		{"both workers", []*testenv.Process{c.workers[0].Process, c.workers[1].Process}},
		{"etcd", c.etcd.Members},
		{"the broker", c.kafka.Brokers},
	} {
		for _, ending := range []struct {
			signal string
			end    func(*testenv.Process, testing.TB)
		}{{"SIGTERM", (*testenv.Process).Stop}, {"SIGKILL", (*testenv.Process).Kill}} {
			t.Logf("%s to %s", ending.signal, victim.name)
			var records []*kgo.Record
			for range backlog {
				records = append(records, &kgo.Record{Partition: int32(written % partitions), Value: []byte(strconv.Itoa(written))})
				written++
			}
			before := len(r.target.Deliveries())
			c.kafka.Produce(t, r.name, records...)
			r.target.Wait(t, before+backlog/10)

			for _, process := range victim.processes {
				ending.end(process, t)
			}
			testenv.StartAll(t, victim.processes)

			r.drain(t)
			mustPublish(t, c.api, event(r.name, strconv.Itoa(written)))
			written++
			r.drain(t)
			testenv.Must(t, "after "+ending.signal+" to "+victim.name, completeAndInOrder(r.target.Deliveries(), written))
		}
	}
}

// completeAndInOrder allows repeats, but no gap in any partition at any time.
func completeAndInOrder(deliveries []testenv.Delivery, written int) error {
	next, seen := map[int32]int64{}, map[string]bool{}
	for _, d := range deliveries {
		if d.Offset > next[d.Partition] {
			return fmt.Errorf("partition %d: offset %d ran before %d", d.Partition, d.Offset, next[d.Partition])
		}
		next[d.Partition] = max(next[d.Partition], d.Offset+1)
		seen[string(d.Body)] = true
	}
	for _, body := range testenv.Numbers(0, written) {
		if !seen[body] {
			return fmt.Errorf("message %s is lost", body)
		}
	}
	return nil
}
