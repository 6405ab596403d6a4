package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/wait"
)

const (
	skipPoll = 10 * time.Millisecond
	// skipPatience is how long a call waits for the dead letter. The skip itself stays in force.
	skipPatience = 10 * time.Second
)

// skip is one call, and what it has found so far.
type skip struct {
	*v1.SkipMessageRequest
	caller  string
	message *v1.UnfinishedMessage
	letter  *schedule.Letter
}

// Skip sends the one message that the request names to the dead letters, and returns once it is there.
// The request has its partition and offset filled in.
func (g *Group) Skip(ctx context.Context, request *v1.SkipMessageRequest, caller string) (*v1.UnfinishedMessage, error) {
	s, t := g.current()
	if s == nil && t.blocking() != "" {
		return nil, fmt.Errorf("no message holds it up, so nothing was skipped: %s", t.blocking())
	} else if s == nil {
		return nil, ErrNotReading
	}
	k := &skip{SkipMessageRequest: request, caller: caller}
	for start := time.Now(); ; {
		if ended, err := s.pursue(k, time.Since(start) > skipPatience); ended || err != nil {
			return k.message, err
		}
		if !wait.For(ctx, skipPoll) {
			return nil, ctx.Err()
		}
	}
}

// pursue takes a skip one step further. The message may change its state between two steps: a run ends, or succeeds and awaits acknowledgement.
func (s *shift) pursue(k *skip, overdue bool) (ended bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unwritten error
	if k.letter != nil {
		if ended, unwritten = k.letter.Written(); ended {
			return true, nil
		}
	}
	switch err := s.checkUnfinished(k); {
	case err != nil:
		return false, err
	case s.runs == nil || s.drained() || !s.Lease.Held():
		return false, ErrNotReading
	case overdue && unwritten != nil:
		return false, fmt.Errorf("it will be skipped once its dead letter can be written, and a reset can pass over it without one: %w", unwritten)
	case overdue:
		return false, fmt.Errorf("it is marked to be skipped, but is not in the dead letters after %s: see the status", skipPatience)
	}

	p, offset, now := s.partitions[k.GetPartition()], k.GetOffset(), clock()
	switch head, found := s.scheduler.HeadAt(s.runners.runs(), k.GetPartition(), offset, now); {
	case found:
		if k.message == nil {
			k.message = s.describe(head, true)
		}
		// Asking again for a letter that cannot be written would defeat its backoff.
		if !k.GetValidateOnly() && unwritten == nil {
			k.letter = s.scheduler.Skip(head.Item, k.cause(), now)
			s.runners.cancel(head.Run)
			s.dispatch(now, 0, nil)
		}
		return k.GetValidateOnly(), nil
	case k.letter != nil:
		return false, nil
	case p == nil:
		return false, fmt.Errorf("the redriven message %s holds nothing up, so nothing was skipped: it waits behind another", k.GetId())
	case len(p.inbox) > 0 && p.inbox[0].Offset == offset && (p.screenTrouble.err != nil || p.Floor() == offset):
		if k.message = p.describeUnscreened(true); k.GetValidateOnly() {
			return true, nil
		}
		k.letter = s.scheduler.AddSkipped(p.inbox[0], k.cause(), now)
		// Verdicts that are being reached are for the inbox as it was.
		p.inbox[0], p.inbox, p.sheds, p.screenAfter = event.Message{}, p.inbox[1:], p.sheds+1, time.Time{}
		p.screenTrouble.set(nil)
		s.screenSignal.raise()
		s.dispatch(now, 0, nil)
		return false, nil
	case offset == p.Floor() && offset < p.end && p.trouble.blocking() == "":
		// A new owner is about to fetch it.
		return false, ErrNotReading
	}
	return false, fmt.Errorf("offset %d of partition %d holds nothing up, so nothing was skipped: it is unread, or waits behind another message; the partition is at offset %d",
		offset, p.id, p.Floor())
}

// checkUnfinished fails unless the request names a message of this shift that is not done. The lock is held.
func (s *shift) checkUnfinished(k *skip) error {
	p, offset := s.partitions[k.GetPartition()], k.GetOffset()
	switch {
	case k.GetPartition() < 0 && !s.feed.Load().awaits(k.GetId(), k.GetPartition(), offset):
		return fmt.Errorf("the redrive of %s is over, so nothing was skipped", k.GetId())
	case k.GetPartition() < 0:
		return nil
	case p == nil:
		return cmp.Or(s.topic.CheckPartition(k.GetPartition()), ErrNotReading)
	case k.GetId() != "" && k.GetId() != p.series.ID(offset):
		return fmt.Errorf("the id %s is from before a reset, or not this subscription's, so nothing was skipped", k.GetId())
	case p.IsDone(offset):
		return fmt.Errorf("offset %d of partition %d is done already, so nothing was skipped", offset, p.id)
	}
	return nil
}

func (k *skip) cause() error {
	text := "skipped by " + k.caller + " while it waited for " + resource.WaitedFor(k.message.GetWaitsFor())
	if last := k.message.GetError(); last != "" {
		text += ": " + last
	}
	return errors.New(text)
}
