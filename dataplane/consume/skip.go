package consume

import (
	"context"
	"errors"
	"fmt"
	"math"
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
	p, offset, now := s.partitions[k.GetPartition()], k.GetOffset(), clock()
	var unwritten error
	if k.letter != nil {
		if ended, unwritten = k.letter.Written(); ended {
			return true, nil
		}
	}
	switch {
	case p == nil:
		return false, s.topic.CheckPartition(max(k.GetPartition(), int32(len(s.topic.Partitions))))
	case k.GetId() != "" && k.GetId() != p.series.ID(offset):
		return false, fmt.Errorf("the id %s is from before a reset, or not this subscription's, so nothing was skipped", k.GetId())
	case p.IsDone(offset):
		return false, fmt.Errorf("offset %d of partition %d is done already, so nothing was skipped", offset, p.id)
	case s.runs == nil || s.drained() || !s.Lease.Held():
		return false, ErrNotReading
	case overdue && unwritten != nil:
		return false, fmt.Errorf("it will be skipped once its dead letter can be written: %w", unwritten)
	case overdue:
		return false, fmt.Errorf("it is marked to be skipped, but is not in the dead letters after %s: see the status", skipPatience)
	}

	for head := range s.scheduler.Heads(s.runners.runs(), math.MaxInt, now) {
		if head.Partition != p.id || head.Offset != offset {
			continue
		}
		if k.message == nil {
			k.message = p.describe(head, true)
		}
		if k.GetValidateOnly() {
			return true, nil
		}
		// Asking again for a letter that cannot be written would defeat its backoff.
		if unwritten == nil {
			k.letter = s.scheduler.Skip(head.Item, k.cause(), now)
			s.runners.cancel(head.Run)
			s.dispatch(now, 0, nil)
		}
		return false, nil
	}
	switch {
	case k.letter != nil:
		return false, nil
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

func (k *skip) cause() error {
	text := "skipped by " + k.caller + " while it waited for " + resource.WaitedFor(k.message.GetWaitsFor())
	if last := k.message.GetError(); last != "" {
		text += ": " + last
	}
	return errors.New(text)
}
