//go:build integration

package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// stormRate, in requests a second, is where probing ends and a storm begins: a fiftieth of the load.
const stormRate = rate / 50

// stayBlocked waits until the subscription shows BLOCKED, leaves it so for a period, and returns how
// many requests the target received meanwhile.
func (r *rig) stayBlocked(t *testing.T, period time.Duration) int {
	t.Helper()
	if status := r.api.WaitState(t, subscription, millracev1.SubscriptionStatus_BLOCKED); status.GetReason() == "" {
		t.Error("the subscription is blocked with no reason")
	}
	before := len(r.sink.received())
	time.Sleep(period)
	return len(r.sink.received()) - before
}

// expectFewProbes leaves room for one round of runs from workers that had not yet noticed.
func (r *rig) expectFewProbes(t *testing.T, probes int, period time.Duration) {
	t.Helper()
	most := groups*maxInFlight + int(period.Seconds()*stormRate)
	r.report.count(t, fmt.Sprintf("probes in %s", period), probes, fmt.Sprintf("at most %d", most))
	if probes > most {
		t.Errorf("the target received %d requests in %s while the subscription was blocked, want at most %d", probes, period, most)
	}
}

func (r *rig) stopTarget(t *testing.T) {
	e := r.observe(t, func() {
		r.sink.Down()
		r.stayBlocked(t, r.lengths.targetDown)
		r.sink.Up(t)
	})
	r.report.time(t, "caught up after its return", e.recovery, 0)
	r.report.count(t, "repeats", len(e.repeats), "what was running")
	if len(e.repeats) > groups*maxInFlight {
		t.Errorf("%d messages repeated, more than can have lost their answers", len(e.repeats))
	}
}

func (r *rig) overloadTarget(t *testing.T) {
	e := r.observe(t, func() {
		r.sink.answerWith(http.StatusServiceUnavailable)
		r.expectFewProbes(t, r.stayBlocked(t, r.lengths.targetDown), r.lengths.targetDown)
		r.sink.answerWith(http.StatusOK)
	})
	r.report.time(t, "caught up after its return", e.recovery, 0)
	r.expectNoRepeat(t, e)
}

func (r *rig) failTarget(t *testing.T) {
	const streak = 10
	before, began := len(r.deadLetters(t)), time.Now()
	var outage time.Duration
	e := r.observeWithDeadLetters(t, func() {
		r.sink.answerWith(http.StatusInternalServerError)
		r.expectFewProbes(t, r.stayBlocked(t, r.lengths.targetFailing), r.lengths.targetFailing)
		testenv.Eventually(t, "the first dead letters", func() error {
			if got := len(r.deadLetters(t)) - before; got < streak {
				return fmt.Errorf("there are %d", got)
			}
			return nil
		})
		r.sink.answerWith(http.StatusOK)
		outage = time.Since(began)
	})
	added := len(r.deadLetters(t)) - before
	r.report.count(t, "dead letters", added, "ten, then one a minute")
	r.report.time(t, "caught up after its return", e.recovery, 0)
	if most := streak + int(outage/time.Minute); added > most {
		t.Errorf("%d messages became dead letters in %s, want at most %d", added, outage.Round(time.Second), most)
	}
	r.expectNoRepeat(t, e)
}
