package consume

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
)

// dispatch starts all that can start, after giving back released slots. A worker that has
// just finished passes its run, and goes on with it if dispatch returns true. The lock is held.
func (s *shift) dispatch(now schedule.Time, released int, own *schedule.Run) (continued bool) {
	s.scheduler.Advance(now)
	for s.writesLetters() {
		letter := s.scheduler.TakeLetter()
		if letter == nil {
			break
		}
		s.workers.Go(func() { s.write(letter) })
	}
	for {
		wanted := s.wanted(now)
		if wanted == 0 && released == 0 && s.askingSince == 0 {
			break
		}
		got := s.seat.Exchange(released, wanted, now)
		released, s.askingSince = 0, cmp.Or(s.askingSince, now)
		if got == wanted {
			s.askingSince = 0
		}
		for range got {
			s.pace.spend()
			if own != nil && !continued {
				s.scheduler.Take(own, now)
				continued = true
				continue
			}
			r := s.runners.hire(s.runs)
			s.scheduler.Take(&r.Run, now)
			s.workers.Go(func() { s.work(r) })
		}
		if got < wanted {
			break
		}
	}
	if next := s.nextWake(now); next != 0 && (s.alarm == 0 || next < s.alarm) || s.drained() {
		s.alarm = next
		s.dispatchSignal.raise()
	}
	return continued
}

func (s *shift) wanted(now schedule.Time) int {
	if s.ending {
		return 0
	}
	return s.pace.allow(s.scheduler.Runnable(now), now)
}

func (s *shift) nextWake(now schedule.Time) schedule.Time {
	next := s.scheduler.NextWake(now)
	if s.pace.next > now && (next == 0 || s.pace.next < next) {
		return s.pace.next
	}
	return next
}

// writesLetters keeps a hand-off from repeating a rejected message, and from waiting on a dead-letter topic that is down.
func (s *shift) writesLetters() bool { return !s.ending || !s.lettersFailing }

func (s *shift) drained() bool {
	return s.ending && s.askingSince == 0 && s.scheduler.Idle()
}

// work makes one run after another for as long as there is one to make, which spares a goroutine's start for each.
func (s *shift) work(r *runner) {
	run := &r.Run
	var events []event.Event
	for more := true; more; {
		events = events[:0]
		for _, it := range run.Items {
			events = append(events, s.eventOf(it))
			events[len(events)-1].Memo = it.Memo()
		}
		bodies, err := s.Subscription.decode(r.ctx, events)
		if bodies.count < len(events) {
			clear(events[bodies.count:])
			events = events[:bodies.count]
			s.shorten(run, bodies.count)
		}
		var result action.Result
		switch {
		// The last look at the lease: the process may have been frozen since the run was taken.
		case len(bodies.undecodable) > 0 || !s.Lease.Held() || s.runs.Err() != nil:
			s.Subscription.discard(events, bodies)
			more = s.abort(r, bodies.undecodable)
			continue
		case err != nil:
			// Messages whose schemas are cached go on succeeding while the registry is down.
			result.Outcome = action.Unavailable(err, 0)
			result.Blameless = true
			s.Work.Trace.Ran(events, &result, 0)
		default:
			result = s.action.Run(r.ctx, events)
			result.Log(s.Log, &events[0])
		}
		s.Subscription.discard(events, bodies)
		if result.Kind != v1.Outcome_SUCCEEDED && s.runs.Err() != nil {
			more = s.abort(r, nil)
		} else {
			more = s.finish(r, result)
		}
	}
}

// passing reports whether a failure to decode is no fault of the message.
func passing(ctx context.Context, err error) bool {
	return err != nil && (errors.Is(err, format.ErrUnavailable) || ctx.Err() != nil)
}

func (s *shift) shorten(run *schedule.Run, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock()
	s.scheduler.Shorten(run, count, now)
	s.dispatch(now, 0, nil)
}

func (s *shift) finish(r *runner, result action.Result) (continued bool) {
	run, now := &r.Run, clock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.skipped && result.Kind != v1.Outcome_SUCCEEDED {
		s.scheduler.Abort(run, nil, now)
		return s.goOn(r, now)
	} else if r.skipped {
		result = spared(result)
	}
	s.scheduler.SawSuccess(schedule.Time(s.Subscription.lastSuccess.Load()))
	tally := s.scheduler.Finish(run, result, now)
	if tally[v1.Outcome_SUCCEEDED] > 0 {
		s.Subscription.lastSuccess.Store(int64(now))
	}
	s.Subscription.metrics.Ran(tally[:], now-run.Started)
	s.activity.ran(run, &result, tally, now)
	return s.goOn(r, now)
}

func (s *shift) abort(r *runner, undecodable map[int]error) (continued bool) {
	if len(undecodable) == 0 {
		s.end(store.ErrLeaseLost)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock()
	s.scheduler.Abort(&r.Run, undecodable, now)
	return s.goOn(r, now)
}

// done is the scheduler's callback. The lock is held.
func (s *shift) done(it *schedule.Item) {
	if redriven(it) {
		s.feed.Load().finish(it)
		return
	}
	p := s.partitions[it.Partition]
	p.markDone(it.Offset, it.Offset+1)
	p.reader.Free(it.Size())
}
