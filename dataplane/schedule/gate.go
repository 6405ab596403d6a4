package schedule

import (
	"time"

	"github.com/millrace-io/millrace/dataplane/action"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	// throttledProbeGap spaces the runs while a streak of dead letters lasts.
	throttledProbeGap = time.Second
	// windowGrowth is added for each success, so the window grows by this share in each round of runs.
	windowGrowth = 1.0 / 16
	// With no overload for overloadMemory, the window doubles in each round.
	overloadMemory = 10 * time.Second
)

// gate decides how many runs the target should get at once.
type gate struct {
	// window is MaxInFlight, lowered while the target is overloaded.
	window     float64
	overloaded Time
	// strikes counts the rounds of runs that found the target unavailable, since it last answered.
	strikes int
	// epoch changes with each strike, so that runs which were under way together count once.
	epoch     uint64
	throttled bool
	probing   bool
	nextProbe Time
	// retryAfter is the target's own wish, which no success cuts short.
	retryAfter Time
	cause      error
	// beforeTarget means that the last strike came from decoding, and says nothing of the target.
	beforeTarget bool
}

func (g *gate) probesOnly() bool { return g.strikes > 0 || g.throttled }

func (g *gate) opensAt() Time {
	if g.probesOnly() {
		return max(g.retryAfter, g.nextProbe)
	}
	return g.retryAfter
}

func (g *gate) room(now Time, running, maxInFlight int) int {
	switch {
	case now < g.opensAt() || g.probesOnly() && g.probing:
		return 0
	case g.probesOnly():
		return min(1, maxInFlight-running)
	default:
		return max(int(g.window)-running, 0)
	}
}

func (g *gate) start() (probe bool, epoch uint64) {
	g.probing = g.probing || g.probesOnly()
	return g.probesOnly(), g.epoch
}

// observe learns from a run that is still counted as running.
func (s *Scheduler) observe(run *Run, outcome action.Outcome, now Time) {
	s.sizer.observe(run, outcome, now-run.Started)
	g := &s.gate
	if run.probe {
		g.probing, g.nextProbe = false, now+throttledProbeGap
	}
	if outcome.Kind != v1.Outcome_UNAVAILABLE || outcome.Busy {
		g.strikes = 0
		if outcome.Kind == v1.Outcome_SUCCEEDED {
			g.throttled = false
			growth := max(1/g.window, windowGrowth)
			if now-g.overloaded > overloadMemory {
				growth = 1
			}
			g.window = min(g.window+growth, float64(s.MaxInFlight))
		} else {
			g.cause = outcome.Err
		}
		return
	}
	g.cause, g.beforeTarget = outcome.Err, outcome.Blameless
	if outcome.Overloaded {
		g.overloaded = now
	}
	if outcome.RetryAfter > 0 {
		g.retryAfter = max(g.retryAfter, now+outcome.RetryAfter)
	}
	if run.epoch != g.epoch {
		return
	}
	g.epoch++
	if g.strikes++; g.strikes > 1 {
		g.nextProbe = now + s.backoff(g.strikes-1)
		return
	}
	// The first probe goes at once: the fault may lie with one message only.
	g.nextProbe = now
	if outcome.Overloaded && !run.probe {
		g.window = max(1, min(g.window, float64(s.running))/2)
	}
}

// Throttle lets only probes through, until it is lifted or a run succeeds.
func (s *Scheduler) Throttle(on bool) { s.gate.throttled = on }
