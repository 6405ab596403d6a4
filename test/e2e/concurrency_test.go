package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func expectEachOnceInKeyOrder(t *testing.T, deliveries []testenv.Delivery, count int) {
	t.Helper()
	last := map[string]int64{}
	for _, d := range deliveries {
		if before, seen := last[d.Key]; seen && d.Offset <= before {
			t.Fatalf("key %s got offset %d after %d", d.Key, d.Offset, before)
		}
		last[d.Key] = d.Offset
	}
	if len(deliveries) != count {
		t.Errorf("%d of %d messages arrived", len(deliveries), count)
	}
}

func TestHowManyRunAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		ordering               v1.Subscription_Ordering
		groups, inFlight, want int32
	}{
		"maxConcurrency":      {v1.Subscription_PARTITION, 3, 1, 3},
		"one for a partition": {v1.Subscription_PARTITION, 1, 100, 4},
		"one for a key":       {v1.Subscription_KEY, 1, 100, 12},
		"maxInFlight":         {v1.Subscription_UNORDERED, 2, 9, 18},
		"slots":               {v1.Subscription_UNORDERED, 1, 100, 30},
	} {
		t.Run(name, func(t *testing.T) {
			r, g := standalone(t, 4, "--slots", "32"), newGate()
			r.target.Answer(g.hold)
			r.sub.Ordering, r.sub.MaxConcurrency, r.sub.MaxInFlight = &c.ordering, &c.groups, &c.inFlight
			r.define()
			r.produceKeyed(240, 12, 4)
			g.expect(t, c.want)
			close(g.opened)
			if r.settle(); c.ordering != v1.Subscription_UNORDERED {
				expectEachOnceInKeyOrder(t, r.target.Deliveries(), 240)
			}
		})
	}
}

func TestAHungTargetLeavesSlotsAndMemoryForOthers(t *testing.T) {
	r, g := standalone(t, 1, "--slots", "16", "--buffer-mib", "1"), newGate()
	hung := testenv.StartTarget(t)
	hung.Answer(g.hold)
	r.produceKeyed(20_000, 100, 1)
	for i := range 6 {
		sub := testenv.Forward("main", topic, hung.URL)
		if i == 0 {
			sub.Ordering, sub.MaxInFlight = v1.Subscription_UNORDERED.Enum(), new(int32(10))
		}
		r.Define(t, testenv.Subscription(fmt.Sprint("hung", i), sub))
		g.expect(t, int32(10+i))
	}
	r.define()
	r.settle()
	expectEachOnceInKeyOrder(t, r.target.Deliveries(), 20_000)

	// The first had the whole buffer, and has had to give most of it back.
	close(g.opened)
	for i := 1; i < 6; i++ {
		r.Disable(t, fmt.Sprint("hung", i))
	}
	r.kafka.WaitCommitted(t, "millrace.dev.hung0", topic)
}

func TestDoneRangesSurviveAHandOff(t *testing.T) {
	r := cluster(t, 1)
	first := r.worker()
	var mu sync.Mutex
	var accepted []testenv.Delivery
	stuck := true
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		mu.Lock()
		defer mu.Unlock()
		if stuck && d.Key == "k0" {
			return testenv.Reply{Status: 500}
		}
		accepted = append(accepted, d)
		return testenv.Reply{}
	})
	r.sub.Ordering, r.sub.MaxInFlight, r.sub.GetRetry().MaxAttempts = v1.Subscription_KEY.Enum(), new(int32(4)), new(int32(1_000_000))
	r.define()
	// These make more ranges than a commit holds.
	r.produceKeyed(6000, 2, 1)
	testenv.Eventually(t, "the other key", func() error {
		mu.Lock()
		defer mu.Unlock()
		if len(accepted) < 3000 {
			return fmt.Errorf("%d have arrived", len(accepted))
		}
		return nil
	})
	r.worker()
	first.Stop(t)
	mu.Lock()
	stuck = false
	mu.Unlock()
	r.settle()
	mu.Lock()
	defer mu.Unlock()
	expectEachOnceInKeyOrder(t, accepted, 6000)
}

func TestTheRateLimitHoldsOverAllWorkers(t *testing.T) {
	r := cluster(t, 2)
	r.worker()
	r.worker()
	r.sub.MaxConcurrency, r.sub.Ordering, r.sub.MaxInFlight, r.sub.RateLimit = new(int32(2)), v1.Subscription_UNORDERED.Enum(), new(int32(50)), new(50.0)
	r.produceKeyed(110, 2, 2)
	began := time.Now()
	r.define()
	// A slow machine can only make this later, so the bound is safe to assert.
	if took := r.target.Wait(t, 110)[109].Time.Sub(began); took < 2*time.Second {
		t.Errorf("110 runs at 50 a second took %v", took)
	}
}

type batchEvent struct {
	ID     string `json:"id"`
	Offset int64  `json:"offset"`
	Text   string `json:"text"`
}

func TestBatchesWithNamedAndUnnamedFailures(t *testing.T) {
	r := standalone(t, 1)
	var mu sync.Mutex
	var accepted []int64
	largest := 0
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		var events []batchEvent
		if err := json.Unmarshal(d.Body, &events); err != nil || strings.Contains(string(d.Body), `"text":"17"`) {
			return testenv.Reply{Status: 400}
		}
		mu.Lock()
		defer mu.Unlock()
		largest = max(largest, len(events))
		for _, e := range events {
			if e.Text == "42" {
				return testenv.Reply{Status: 207, Body: `{"failed":[{"id":"` + e.ID + `","outcome":"REJECTED","error":"too dear"}]}`}
			}
			accepted = append(accepted, e.Offset)
		}
		return testenv.Reply{}
	})
	r.sub.Batch = &v1.Batch{MaxMessages: new(int32(10))}
	r.produceKeyed(100, 1, 1)
	r.define()
	r.settle()
	letters := r.kafka.Read(t, deadLetter)
	mu.Lock()
	defer mu.Unlock()
	if len(accepted) != 98 || !slices.IsSorted(accepted) || largest != 10 || len(letters) != 2 ||
		string(letters[0].Value) != "17" || !strings.Contains(header(letters[1], "millrace.error"), "too dear") {
		t.Errorf("accepted are %v, in batches of up to %d, with %d dead letters", accepted, largest, len(letters))
	}
}
