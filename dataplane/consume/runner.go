package consume

import (
	"context"
	"iter"
	"maps"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// runner makes one run after another, under a context that a skip can cancel without touching other runs.
// Runners are kept and used again, for a context for each run would cost more than the rest of its scheduling.
type runner struct {
	schedule.Run
	ctx    context.Context //nolint:containedctx // It outlives each run.
	cancel context.CancelFunc
	// skipped means that a skip has cancelled the run.
	busy, skipped bool
}

// runners are all that a shift has needed at once. The shift's lock guards them.
type runners struct{ all, idle []*runner }

func (rs *runners) hire(runs context.Context) *runner {
	if len(rs.idle) == 0 {
		r := new(runner)
		r.ctx, r.cancel = context.WithCancel(runs)
		rs.all, rs.idle = append(rs.all, r), append(rs.idle, r)
	}
	r := rs.idle[len(rs.idle)-1]
	rs.idle, r.busy = rs.idle[:len(rs.idle)-1], true
	return r
}

func (rs *runners) runs() iter.Seq[*schedule.Run] {
	return func(yield func(*schedule.Run) bool) {
		for _, r := range rs.all {
			if r.busy && !yield(&r.Run) {
				return
			}
		}
	}
}

func (rs *runners) cancel(run *schedule.Run) {
	for _, r := range rs.all {
		if &r.Run == run {
			r.skipped = true
			r.cancel()
		}
	}
}

func (rs *runners) close() {
	for _, r := range rs.all {
		r.cancel()
	}
}

// goOn gives a runner whose run has ended its next one, or else retires it. The lock is held.
func (s *shift) goOn(r *runner, now schedule.Time) (continued bool) {
	if r.skipped {
		r.skipped = false
		r.ctx, r.cancel = context.WithCancel(s.runs)
	}
	if s.dispatch(now, 1, &r.Run) {
		return true
	}
	r.Forget()
	r.busy, s.runners.idle = false, append(s.runners.idle, r)
	return false
}

// spared keeps the cancelling of a batch from counting against the messages that it cut short.
func spared(result action.Result) action.Result {
	result.Except = maps.Clone(result.Except)
	for i, outcome := range result.Except {
		if outcome.Kind != v1.Outcome_SUCCEEDED {
			result.Except[i] = action.NotRun()
		}
	}
	return result
}
