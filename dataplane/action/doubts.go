package action

import (
	"maps"
	"sync"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// A target is given ten times the action's timeout to finish a call that it did not answer, within these bounds.
const (
	patienceFactor = 10
	minPatience    = 30 * time.Second
	maxPatience    = time.Hour
)

// Doubts remembers the calls whose outcome is unknown, by their idempotency keys. It is safe for concurrent use.
//
// A target may still be working on such a call, and then answers its repeat with a conflict (409, in
// the Idempotency-Key draft). That conflict says nothing against the message. It is waited out for a
// bounded time, because the same answer may be a real refusal that the first call would have got too.
type Doubts struct {
	mu    sync.Mutex
	until map[string]time.Time
	// sweepAt is the size at which expired entries are removed.
	sweepAt int
}

// PatienceFor returns how long a call stays in doubt.
func PatienceFor(timeout time.Duration) time.Duration {
	return min(max(patienceFactor*timeout, minPatience), maxPatience)
}

// Note records that a call for the events got no answer from the target. timeout is the action's.
func (d *Doubts) Note(events []event.Event, timeout time.Duration) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.until == nil {
		d.until = map[string]time.Time{}
	}
	if len(d.until) >= d.sweepAt {
		d.sweep(now)
	}
	for i := range events {
		d.until[events[i].IdempotencyKey()] = now.Add(PatienceFor(timeout))
	}
}

func (d *Doubts) sweep(now time.Time) {
	maps.DeleteFunc(d.until, func(_ string, until time.Time) bool { return !now.Before(until) })
	d.sweepAt = 2 * len(d.until)
}

// Cover reports whether the target may still be working on an earlier call for one of the events, from this worker or an earlier owner.
func (d *Doubts) Cover(events []event.Event, timeout time.Duration) bool {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range events {
		e := &events[i]
		if now.Before(d.until[e.IdempotencyKey()]) {
			return true
		}
		if _, offset := e.Position(); e.Origin != nil && e.Origin.Takeover.Covers(offset, PatienceFor(timeout)) {
			return true
		}
	}
	return false
}

// Any reports whether a target may still be working on some call.
func (d *Doubts) Any() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sweep(time.Now())
	return len(d.until) > 0
}

// Busy is the outcome of a conflict that may pass: one for a call in doubt, or one that says when to try again.
func Busy(err error, retryAfter time.Duration) Outcome {
	return Outcome{Kind: v1.Outcome_UNAVAILABLE, Err: err, RetryAfter: retryAfter, Busy: true}
}
