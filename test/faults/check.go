// Package faults breaks a loaded cluster in every way that Millrace promises to survive, and judges
// the result by what the target received. The suite needs the build tag "integration"; the checker
// and its tests need only Go.
package faults

import (
	"errors"
	"fmt"
	"time"
)

// Delivery is one request at the target.
type Delivery struct {
	Time time.Time
	// Message numbers the messages from 0, in the order in which they were written.
	Message   int
	Key       int
	Partition int32
	Offset    int64
	// Accepted is whether the target answered with a success.
	Accepted bool
}

// History is all that is known about a run, from outside.
type History struct {
	// Due is how many messages, from the first, must be done by now.
	Due int
	// Deliveries are in order of arrival.
	Deliveries  []Delivery
	DeadLetters map[int]bool
}

// Verdict is what Check found.
type Verdict struct {
	// Lost messages are due, and were neither accepted nor made dead letters.
	Lost []int
	// Repeats are the deliveries of a message that had been accepted before.
	Repeats []Delivery
	// FirstOutOfOrder holds messages that ran before their key's previous one was done.
	FirstOutOfOrder []Pair
	// LastOutOfOrder holds messages whose key's previous one ran again after them, and so had the last word.
	LastOutOfOrder []Pair
}

// Pair is two messages of one key, in the order in which they were written.
type Pair struct{ Earlier, Later int }

// fate is one message's places among the deliveries, counted from 1 so that 0 is never.
type fate struct{ key, first, accepted, last int }

// Check judges a history in which no repeat is still under way.
func Check(h History) Verdict {
	messages := h.Due
	for _, d := range h.Deliveries {
		messages = max(messages, d.Message+1)
	}
	var verdict Verdict
	fates := make([]fate, messages)
	for i, d := range h.Deliveries {
		f, place := &fates[d.Message], i+1
		if f.first == 0 {
			f.key, f.first = d.Key, place
		}
		if f.accepted != 0 {
			verdict.Repeats = append(verdict.Repeats, d)
		} else if d.Accepted {
			f.accepted = place
		}
		f.last = place
	}

	previous := map[int]int{}
	for message, f := range fates {
		if message < h.Due && f.accepted == 0 && !h.DeadLetters[message] {
			verdict.Lost = append(verdict.Lost, message)
		}
		if f.first == 0 {
			continue
		}
		if earlier, found := previous[f.key]; found {
			e := fates[earlier]
			done := e.accepted
			if done == 0 {
				done = e.last
			}
			if f.first < done {
				verdict.FirstOutOfOrder = append(verdict.FirstOutOfOrder, Pair{earlier, message})
			}
			if f.last < e.last {
				verdict.LastOutOfOrder = append(verdict.LastOutOfOrder, Pair{earlier, message})
			}
		}
		previous[f.key] = message
	}
	return verdict
}

// Err reports what no fault excuses. Whether repeats are allowed depends on the fault.
func (v Verdict) Err() error {
	return errors.Join(
		some("lost", v.Lost),
		some("first delivered out of order", v.FirstOutOfOrder),
		some("last delivered out of order", v.LastOutOfOrder),
	)
}

func some[T any](what string, found []T) error {
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%d %s, starting with %+v", len(found), what, found[:min(len(found), 5)])
}

// Pauses returns, for each partition, the longest time between two deliveries that ended after since.
func Pauses(deliveries []Delivery, since time.Time) map[int32]time.Duration {
	pauses, latest := map[int32]time.Duration{}, map[int32]time.Time{}
	for _, d := range deliveries {
		if before, found := latest[d.Partition]; found && d.Time.After(since) {
			pauses[d.Partition] = max(pauses[d.Partition], d.Time.Sub(before))
		}
		latest[d.Partition] = d.Time
	}
	return pauses
}
