package schedule

import (
	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
)

// Letter is an item on its way to the dead letters. Its lane waits until it is written.
type Letter struct {
	Item     *Item
	Outcome  action.Outcome
	Attempts int
	// NeedsPermit means that the item used up its attempts with no sign that the target works.
	// The caller must ask whether the subscription may give it up, and clear this if so.
	NeedsPermit bool

	// err is why the last write failed.
	err error
}

// AddRejected queues a message that goes to the dead letters in its turn, with no run.
func (s *Scheduler) AddRejected(m event.Message, cause error, now Time) {
	p, it := s.admit(m, now)
	p.touch(it)
	it.reject(cause)
	s.enqueue(p, it, now)
}

func (it *Item) reject(cause error) {
	t := it.troubled()
	t.outcome = action.Rejected(cause)
	t.letter = &Letter{Item: it, Outcome: t.outcome, Attempts: int(it.attempts)}
}

// TakeLetter returns a dead letter to write, or nil. Writes do not wait for the target's gate.
func (s *Scheduler) TakeLetter() *Letter {
	if len(s.letters) == 0 || len(s.writing) >= s.MaxInFlight {
		return nil
	}
	l := s.letters[0]
	s.letters[0] = nil
	s.letters = s.letters[1:]
	s.writing[l.cursor.letter] = struct{}{}
	return l.cursor.letter
}

// Written makes the letter's item done.
func (s *Scheduler) Written(letter *Letter, now Time) {
	letter.Item.lane.remove(letter.Item)
	s.finish(letter.Item)
	s.endWrite(letter, now)
}

// NotWritten tries the write again later. The action does not run again.
func (s *Scheduler) NotWritten(letter *Letter, err error, now Time) {
	letter.err = err
	letter.Item.stalls++
	letter.Item.due = now + s.backoff(letter.Item.stalls)
	s.endWrite(letter, now)
}

// Reprieve sends the item back to be retried, for the subscription may not give it up yet.
func (s *Scheduler) Reprieve(letter *Letter, now Time) {
	letter.Item.letter = nil
	letter.Item.due = now + s.backoff(letter.Item.failures)
	s.endWrite(letter, now)
}

func (s *Scheduler) endWrite(letter *Letter, now Time) {
	delete(s.writing, letter)
	letter.Item.running = false
	letter.Item.lane.state = loose
	s.settle(letter.Item.lane, now)
}
