//go:build integration

package faults

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// call is one PublishEvent.
type call struct {
	body         string
	began, ended time.Time
	response     *millracev1.PublishEventResponse
}

func (r *rig) killBroker(t *testing.T) {
	published := fmt.Sprintf("published-%x", r.random.Uint32())
	r.kafka.CreateTopic(t, published, 6)
	broker := r.kafka.Brokers[r.random.IntN(len(r.kafka.Brokers))]

	var calls []call
	var killed, replaced time.Time
	e := r.observe(t, func() {
		stop := r.publish(t, published)
		defer func() { calls = stop() }()
		r.flow(t, time.Second)
		killed = time.Now()
		broker.Kill(t)
		r.waitInSync(t, 2, topic, published)
		replaced = time.Now()
		r.flow(t, r.lengths.brokerDown)
		broker.Start(t)
		r.waitInSync(t, 3, topic, published)
	})
	r.report.time(t, "Kafka's own fail-over", replaced.Sub(killed), 0)
	r.report.time(t, "longest pause", e.pause(), 0)
	r.report.count(t, "repeats", len(e.repeats), "")

	copies := map[string][]*kgo.Record{}
	for _, record := range r.kafka.Read(t, published) {
		copies[string(record.Value)] = append(copies[string(record.Value)], record)
	}
	var failed, twice, afterwards int
	for _, c := range calls {
		found := copies[c.body]
		// Only between the kill and the fail-over can an attempt have gone unanswered.
		inDoubt := c.ended.After(killed) && c.began.Before(replaced)
		switch {
		case c.response.GetSuccess():
			if !slices.ContainsFunc(found, func(record *kgo.Record) bool {
				return record.Partition == c.response.GetPartition().GetValue() && record.Offset == c.response.GetOffset().GetValue()
			}) {
				t.Errorf("%s is not where its answer says: %v, with %d copies in the topic", c.body, c.response, len(found))
			}
			if c.began.After(replaced) {
				afterwards++
			}
		case c.response.GetErrorCode() != millracev1.PublishEventResponse_OUTCOME_UNKNOWN && len(found) > 0:
			t.Errorf("%s is in the topic after the answer %v", c.body, c.response)
		default:
			failed++
		}
		if len(found) > 1 {
			twice++
			if !inDoubt {
				t.Errorf("%s is in the topic %d times, though no attempt was in doubt", c.body, len(found))
			}
		}
	}
	if afterwards == 0 {
		t.Errorf("of %d publishes, none succeeded after the fail-over", len(calls))
	}
	r.report.count(t, "publishes", len(calls), "each success is in the topic")
	r.report.count(t, "publishes failed", failed, "")
	r.report.count(t, "publishes written twice", twice, "only with an attempt in doubt")
}

// publish keeps several callers publishing through the control plane, until it is stopped.
func (r *rig) publish(t *testing.T, topic string) (stop func() []call) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	calls := make([][]call, 8)
	for caller := range calls {
		callers.Go(func() {
			for pace := time.Tick(50 * time.Millisecond); !stopped.Load(); <-pace {
				c := call{body: fmt.Sprintf(`"%d-%d"`, caller, len(calls[caller])), began: time.Now()}
				response, err := r.api.PublishEvent(t.Context(), &millracev1.PublishEventRequest{
					Connection: testenv.ConnectionName(connection),
					Topic:      topic,
					Content:    &millracev1.PublishEventRequest_Body{Body: c.body},
				})
				if err != nil {
					t.Errorf("a publish failed as an RPC, not in its fields: %v", err)
					return
				}
				c.ended, c.response = time.Now(), response
				calls[caller] = append(calls[caller], c)
			}
		})
	}
	return func() []call {
		stopped.Store(true)
		callers.Wait()
		return slices.Concat(calls...)
	}
}

// waitInSync waits until each partition of the topics has a leader and this many replicas in sync.
func (r *rig) waitInSync(t *testing.T, replicas int, topics ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d replicas in sync", replicas), func() error {
		metadata, err := r.kafka.Admin.Metadata(t.Context(), topics...)
		if err != nil {
			return err
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.ISR) != replicas {
					return fmt.Errorf("%s/%d has the leader %d and %v in sync", p.Topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
		return metadata.Topics.Error()
	})
}
