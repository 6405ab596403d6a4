package schedule

import (
	"slices"

	"github.com/millrace-io/millrace/dataplane/event"
)

// AddDelivered takes in a message that an earlier owner sent, to await its acknowledgement.
func (s *Scheduler) AddDelivered(m event.Message, now Time) {
	p, it := s.admit(m, now)
	p.touch(it)
	it.attempts = 1
	s.await(it, now)
}

func (s *Scheduler) await(it *Item, now Time) {
	it.trouble = &trouble{due: now + s.AckTimeout}
	s.unacked.insertBefore(it, nil)
}

// Ack acknowledges one message, and reports whether the scheduler holds it.
// One whose call is still under way is done only when a call succeeds.
func (s *Scheduler) Ack(id int32, offset int64, now Time) bool {
	p := s.partitions[id]
	if p == nil || p.items[offset] == nil {
		return false
	}
	it := p.items[offset]
	switch {
	case it.running || it.acked:
		it.acked = true
		return true
	case it.lane == nil:
		s.unacked.remove(it)
	default:
		// It is queued to go again, here or after a crash elsewhere. The id proves that it went before.
		p.touch(it)
		s.unqueue(it, now)
	}
	s.finish(it)
	return true
}

// Held returns the offsets of a partition's messages up to and including last, sorted.
func (s *Scheduler) Held(id int32, last int64) []int64 {
	return s.offsets(id, func(it *Item) bool { return it.Offset <= last })
}

// Unacked returns the offsets of a partition's messages that await acknowledgement, sorted.
func (s *Scheduler) Unacked(id int32) []int64 {
	return s.offsets(id, func(it *Item) bool { return it.lane == nil })
}

func (s *Scheduler) offsets(id int32, match func(*Item) bool) []int64 {
	var offsets []int64
	if p := s.partitions[id]; p != nil {
		for offset, it := range p.items {
			if match(it) {
				offsets = append(offsets, offset)
			}
		}
	}
	slices.Sort(offsets)
	return offsets
}
