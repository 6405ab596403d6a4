//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const fleetWorkers = 3

// fleetSample is one round. All but settle are of the worker where they are highest.
type fleetSample struct{ settle, connections, idlePercent, peakMiB float64 }

func fleetCase(t *testing.T, b broker) {
	if !systems.has(millrace) {
		return
	}
	heading(b, "fleet: %d subscriptions on %d workers", *subscriptions, fleetWorkers)
	topicCounts := []int{1}
	// A small Apache Kafka takes longer over a thousand topics than the rest of the case does.
	if b.name == embeddedBroker {
		topicCounts = append(topicCounts, *subscriptions)
	}
	samples := make([][]fleetSample, len(topicCounts))
	for round := 1; round <= *rounds; round++ {
		for i, topics := range topicCounts {
			if !t.Run(fmt.Sprintf("%d-topics-%d", topics, round), func(t *testing.T) { samples[i] = append(samples[i], runFleet(t, b, topics)) }) {
				return
			}
		}
	}
	rows := []string{"topics\tsettles in s\tconnections to Kafka\tidle % of a core\tpeak MiB"}
	var slowest, busiest float64
	for i, topics := range topicCounts {
		settle := median(samples[i], func(s fleetSample) float64 { return s.settle })
		idle := median(samples[i], func(s fleetSample) float64 { return s.idlePercent })
		rows = append(rows, fmt.Sprintf("%d\t%.1f\t%.0f\t%.1f\t%.0f", topics, settle,
			median(samples[i], func(s fleetSample) float64 { return s.connections }), idle,
			median(samples[i], func(s fleetSample) float64 { return s.peakMiB })))
		slowest, busiest = max(slowest, settle), max(busiest, idle)
	}
	table(rows)
	note("connections, CPU and memory are those of the worker with the most")
	atMost("seconds to settle", slowest, 10)
	atMost("% of a core when idle", busiest, 5)
}

func runFleet(t *testing.T, b broker, topicCount int) (s fleetSample) {
	topics := make([]string, topicCount)
	for i := range topics {
		topics[i] = freshName()
	}
	created, err := b.Admin.CreateTopics(t.Context(), 1, 1, nil, topics...)
	testenv.Must(t, "create the topics", errors.Join(err, created.Error()))
	b.deleteAtEnd(t, topics...)
	b.WaitPartitions(t, topics[topicCount-1], 1)
	g := startTarget(t, 1, 0)
	c := startCluster(t, b, fleetWorkers)
	resources := make([]*v1.Resource, *subscriptions)
	for i := range resources {
		resources[i] = testenv.Subscription(freshName(), forward(topics[i%topicCount], g.url))
	}

	stop, start := c.workers[0].profile(t, "settle"), time.Now()
	for part := range slices.Chunk(resources, 1000) {
		c.Define(t, part...)
	}
	testenv.Eventually(t, "the subscriptions to settle", func() error {
		// Listing the subscriptions is work for every worker, so the cheap question comes first.
		if err := c.balanced(t); err != nil {
			return err
		}
		return c.allRunning(t)
	})
	s.settle = time.Since(start).Seconds()
	stop()

	time.Sleep(time.Second) // The first commits are part of starting.
	stop, start = c.workers[0].profile(t, "idle"), time.Now()
	before := make([]time.Duration, fleetWorkers)
	for i, w := range c.workers {
		before[i] = cpuTime(t, w.Process)
	}
	time.Sleep(*watch)
	for i, w := range c.workers {
		s.idlePercent = max(s.idlePercent, 100*(cpuTime(t, w.Process)-before[i]).Seconds()/time.Since(start).Seconds())
	}
	stop()
	for _, w := range c.workers {
		s.connections, s.peakMiB = max(s.connections, float64(connections(t, w.Process, b.Addrs[0]))), max(s.peakMiB, peakMiB(t, w.Process))
	}

	// A subscription that had stopped reading would be cheap too.
	records := make([]*kgo.Record, topicCount)
	for i, topic := range topics {
		records[i] = &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(i))}
	}
	testenv.Must(t, "produce to the topics", b.Client(t).ProduceSync(t.Context(), records...).FirstErr())
	g.awaitCalls(t, *subscriptions)
	return s
}

// balanced wants every group claimed, and each worker within 5% of an even share.
func (c cluster) balanced(t *testing.T) error {
	list, err := c.ListWorkers(t.Context(), &v1.ListWorkersRequest{})
	if err != nil {
		return err
	}
	even, claimed := *subscriptions/fleetWorkers, 0
	for _, w := range list.GetWorkers() {
		groups := int(w.GetPartitionGroups())
		if max(groups-even, even-groups) > max(1, even/20) {
			return fmt.Errorf("%s holds %d groups", w.GetName(), groups)
		}
		claimed += groups
	}
	if claimed != *subscriptions {
		return fmt.Errorf("%d groups are claimed", claimed)
	}
	return nil
}

func (c cluster) allRunning(t *testing.T) error {
	request := &v1.ListSubscriptionsRequest{Parent: testenv.Dev, PageSize: 1000}
	for {
		page, err := c.ListSubscriptions(t.Context(), request)
		if err != nil {
			return err
		}
		for _, s := range page.GetSubscriptions() {
			if status := s.GetStatus(); status.GetState() != v1.SubscriptionStatus_RUNNING {
				return fmt.Errorf("%s is %s: %s", s.GetName(), status.GetState(), status.GetReason())
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return nil
		}
	}
}
