package consume

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/dataplane/deadletter"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/progress"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/eventid"
)

// feedBytes is how much of a redrive the scheduler holds before no more is fetched.
const feedBytes = 4 << 20

var errRedriveCancelled = errors.New("a redrive was cancelled, so the group starts again")

// stallError is a failure to decode that is no fault of the letter.
type stallError struct{ error }

// feed is one redrive in one shift. Its letters go through the scheduler beside the topic's messages, so all the
// limits hold for the two together. There an item is the letter's whole record, with a lane for its partition.
type feed struct {
	shift   *shift
	redrive int64
	log     string
	// origins are by lane, and do not change.
	origins map[int32]*event.Origin
	// unread is the keeper's own.
	unread deadletter.Offsets

	// The shift's lock guards the rest. done has all but what the redrive has still to run.
	done deadletter.Offsets
	held int
	// acked holds acknowledgements of what an earlier owner sent, and this one has not read yet.
	acked map[deadletter.Place]bool
}

func newFeed(s *shift, l *deadletter.Ledger) *feed {
	f := &feed{
		shift: s, redrive: l.Redrive().GetId(), log: l.Log(), unread: l.Left(),
		origins: map[int32]*event.Origin{}, done: deadletter.Offsets{}, acked: map[deadletter.Place]bool{},
	}
	for partition := range f.unread {
		f.done[partition] = f.unread.Outside(partition)
		// Each redrive is a reading of its own, so its id serves as the topic's.
		f.origins[eventid.Lane(partition)] = &event.Origin{TopicID: fmt.Sprint("redrive-", f.redrive), Done: func() progress.Ranges {
			s.mu.Lock()
			defer s.mu.Unlock()
			return slices.Clone(f.done[partition])
		}}
		f.origins[eventid.Lane(partition)].Takeover = s.takeoverOfRedrive(l.Redrive().GetStartTime().AsTime())
	}
	return f
}

func redriven(it *schedule.Item) bool { return it.Partition < 0 }

func placeOf(m *event.Message) deadletter.Place {
	return deadletter.Place{Partition: eventid.Lane(m.Partition), Offset: m.Offset}
}

// event returns the event of the message inside a letter.
func (f *feed) event(record *event.Message, attempt int) event.Event {
	letter, _ := deadletter.Read(record) // Only letters are admitted.
	at, source := placeOf(record), f.shift.Work.Source
	if topic := letter.Topic(); topic != source.Topic {
		source = new(*source)
		source.Topic = topic
	}
	e := event.Event{
		Message: letter.Message(), Source: source, Attempt: attempt, Origin: f.origins[record.Partition],
		Series: eventid.Redriven(f.shift.Settings.UID, f.redrive, at.Partition, at.Offset),
	}
	if f.shift.Work.Action.GetFlow() != nil {
		e.StepKeys = letter.StepKeys(e.ID())
		e.StepKeys.AwaitsAck = f.shift.Settings.ManualAck
	}
	return e
}

// eventOf needs no lock: a running item is its worker's, and a feed stays for as long as it holds items.
func (s *shift) eventOf(it *schedule.Item) event.Event {
	if redriven(it) {
		return s.feed.Load().event(&it.Message, it.Attempt())
	}
	return s.partitions[it.Partition].event(&it.Message, it.Attempt())
}

// former returns nil for an item that is not being redriven.
func (s *shift) former(it *schedule.Item) *deadletter.Former {
	if !redriven(it) {
		return nil
	}
	letter, _ := deadletter.Read(&it.Message)
	return &deadletter.Former{Letter: letter, Place: placeOf(&it.Message), Redrive: s.feed.Load().redrive}
}

// wroteLetter has the letter counted soon.
func (s *shift) wroteLetter() {
	if s.Subscription.wroteLetter.Store(true); s.keeper != nil {
		s.keeper.noteLetter()
	}
}

// settle needs the lock.
func (f *feed) settle(settlement deadletter.Settlement) {
	done := f.done[settlement.Partition]
	done.Add(settlement.From, settlement.To)
	f.done[settlement.Partition], settlement.Log = done, f.log
	f.shift.keeper.settle(settlement)
}

// finish is for an item that the scheduler is done with. The lock is held.
func (f *feed) finish(it *schedule.Item) {
	fate := deadletter.Succeeded
	if it.GivenUp() {
		fate = deadletter.FailedAgain
	}
	f.held -= it.Size()
	f.settle(deadletter.Settled(f.redrive, placeOf(&it.Message), fate))
}

// awaits reports whether the id is that of a letter which the redrive has still to run. f may be nil. The lock is held.
func (f *feed) awaits(id string, lane int32, offset int64) bool {
	partition := eventid.Lane(lane)
	return f != nil && eventid.Redriven(f.shift.Settings.UID, f.redrive, partition, offset).ID(offset) == id && !f.done[partition].Contains(offset)
}

func (f *feed) holds() int {
	f.shift.mu.Lock()
	defer f.shift.mu.Unlock()
	return f.held
}

// dropFeed lets go of a feed whose shift or redrive is over, once all that it has settled is in the ledger.
func (k *keeper) dropFeed(current *shift) {
	f, redrive := k.feed, k.ledger.Redrive()
	if f == nil || f.shift == current && k.ledger.Redriving() && redrive.GetId() == f.redrive {
		return
	}
	if f.shift == current && f.holds() > 0 {
		// Ending the shift is the one way to take items back in whatever state they are. Those of a redrive that is done are about to leave.
		if redrive.GetState() != v1.Redrive_DONE || redrive.GetId() != f.redrive {
			f.shift.end(errRedriveCancelled)
		}
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.settled) == 0 {
		k.feed = nil
	}
}

// supply makes one fetch from each partition in which the redrive has letters left, while there is room.
func (k *keeper) supply(ctx context.Context, s *shift) error {
	if k.feed == nil {
		k.feed = newFeed(s, k.ledger)
		s.feed.Store(k.feed)
	}
	f := k.feed
	if f.shift != s || f.redrive != k.ledger.Redrive().GetId() {
		return nil
	}
	for _, partition := range slices.Collect(maps.Keys(f.unread)) {
		if f.holds() >= feedBytes {
			break
		}
		load, err := k.book.Next(ctx, k.ledger, partition, f.unread[partition])
		if err != nil {
			return err
		}
		if taken, err := f.admit(ctx, partition, load); !taken {
			return err
		}
		if f.unread[partition] = load.Rest; len(load.Rest) == 0 {
			delete(f.unread, partition)
		}
		k.woken.raise()
	}
	return nil
}

// admit takes all of a load or none. The filter judges again, for a letter may never have passed it.
func (f *feed) admit(ctx context.Context, partition int32, load deadletter.Load) (taken bool, err error) {
	s := f.shift
	records, verdicts := make([]event.Message, len(load.Letters)), make([]verdict, len(load.Letters))
	for i, letter := range load.Letters {
		records[i], verdicts[i].passes = letter.Record.Clone(), true
		if records[i].Partition = eventid.Lane(partition); s.filter != nil {
			e := f.event(&records[i], 1)
			if verdicts[i].passes, verdicts[i].err = e.Passes(ctx, s.filter); passing(ctx, verdicts[i].err) {
				return false, stallError{verdicts[i].err}
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending || s.runs == nil {
		return false, nil
	}
	for _, r := range load.Passed {
		f.settle(deadletter.Settlement{Redrive: f.redrive, Partition: partition, Range: r})
	}
	now := clock()
	for i, record := range records {
		f.traceReceipt(&records[i])
		switch at := placeOf(&record); {
		case f.acked[at]:
			delete(f.acked, at)
			f.settle(deadletter.Settled(f.redrive, at, deadletter.Succeeded))
		case verdicts[i].err != nil:
			f.held += record.Size()
			s.scheduler.AddRejected(record, verdicts[i].err, now)
		case verdicts[i].passes:
			f.held += record.Size()
			s.scheduler.Add(record, now)
		default:
			f.traceFiltered(&records[i])
			f.settle(deadletter.Settled(f.redrive, at, deadletter.Filtered))
		}
	}
	s.dispatch(now, 0, nil)
	return true, nil
}

func (s *shift) redriveHoldup(contents bool) (reason string, waits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feed.Load()
	if reason = s.scheduler.Blocked(clock(), f != nil && f.held >= feedBytes, contents); reason != "" {
		return reason, true
	}
	holdups := s.scheduler.Holdups(contents)
	for _, lane := range slices.Sorted(maps.Keys(holdups)) {
		if lane < 0 {
			return fmt.Sprintf("in partition %d of the dead-letter topic, %s", eventid.Lane(lane), holdups[lane].Reason), holdups[lane].Blocked
		}
	}
	if f != nil && f.held > 0 && s.Settings.ManualAck {
		return "each letter is done only once the target has acknowledged it", false
	}
	return "", false
}

// ackRedriven applies the acknowledgements of redriven letters, and returns the rest of the request. The lock is held.
func (s *shift) ackRedriven(request *v1.AckRequest, response *v1.AckResponse, now schedule.Time) (*v1.AckRequest, error) {
	isLetter := func(id string) bool {
		lane, _, _ := eventid.Parse(id)
		return lane < 0
	}
	if s.keeper == nil || !isLetter(request.GetUpTo()) && !slices.ContainsFunc(request.GetIds(), isLetter) {
		return request, nil
	}
	status, _ := s.keeper.status()
	redrive, f := status.GetRedrive(), s.feed.Load()
	fed := f != nil && f.redrive == redrive.GetId()
	if redrive.GetState() == v1.Redrive_RUNNING && !fed {
		return nil, ErrNotReading
	}
	ack := func(id string, upTo bool) {
		lane, offset, _ := eventid.Parse(id)
		at := deadletter.Place{Partition: eventid.Lane(lane), Offset: offset}
		if eventid.Redriven(s.Settings.UID, redrive.GetId(), at.Partition, offset).ID(offset) != id {
			response.StaleIds = append(response.StaleIds, id)
			return
		}
		response.Acknowledged++
		s.Work.Trace.LetterAcknowledged(id, upTo)
		if fed && upTo {
			for _, earlier := range s.scheduler.Held(lane, offset-1) {
				s.scheduler.Ack(lane, earlier, now)
			}
		}
		switch {
		case fed && (s.scheduler.Ack(lane, offset, now) || f.done[at.Partition].Contains(offset)):
		case redrive.GetState() == v1.Redrive_RUNNING:
			f.acked[at] = true
		default:
			s.keeper.settle(deadletter.Settled(redrive.GetId(), at, deadletter.Succeeded))
		}
	}
	rest := &v1.AckRequest{Ids: slices.DeleteFunc(slices.Clone(request.GetIds()), isLetter), UpTo: request.GetUpTo()}
	for _, id := range request.GetIds() {
		if isLetter(id) {
			ack(id, false)
		}
	}
	if isLetter(rest.GetUpTo()) {
		ack(rest.GetUpTo(), true)
		rest.UpTo = ""
	}
	return rest, nil
}
