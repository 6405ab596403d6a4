package consume

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/fetch"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
	"github.com/millrace-io/millrace/dataplane/schedule"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/eventid"
)

const maxNotices = 5

// partition is one partition in a shift, and its reader's sink. The shift's lock guards what changes.
type partition struct {
	shift  *shift
	id     int32
	series eventid.Series
	origin event.Origin
	reader *fetch.Reader

	progress.Position
	notices []*v1.Notice
	// next is the reader's offset, and end the last stable one.
	next, end int64
	// uncommitted and unsaved say that Kafka and etcd are behind. urgent says that etcd's copy cannot wait.
	uncommitted, unsaved, urgent bool
	// callsClosed means that the shift has ended, and has left no call that a target may still be working on.
	callsClosed bool
	// stopped is why the reader waits for Follow. trouble outlasts that, until a fetch succeeds.
	stopped error
	trouble trouble
	// epoch is the highest leader epoch that the reader has been given, and read is how far it has come.
	epoch int32
	read  kafka.EpochOffset
	// cut is set once the log has turned out to have lost what was read.
	cut *cut
	// rewind is set once the target has turned out to have lost writes.
	rewind *rewind

	// inbox holds the messages that the filter has not judged. sheds changes when some are taken back.
	inbox         []event.Message
	sheds         int
	screenTrouble trouble
	screenAfter   time.Time
	filtered      int64
}

func newPartition(s *shift, f *finding) *partition {
	p := &partition{
		shift: s, id: f.Partition, Position: f.Position, notices: f.Copy.GetNotices(), next: f.Floor(), end: f.End,
		epoch: kafka.NoEpoch, read: kafka.EpochOffset{Epoch: kafka.NoEpoch},
		series: eventid.NewSeries(f.SubscriptionUID, f.TopicID, f.Partition, f.Generation),
		urgent: f.Copy == nil || f.Copy.GetGeneration() != f.Generation,
	}
	if f.Copy != nil && f.Copy.LeaderEpoch != nil && f.Copy.GetGeneration() == f.Generation {
		p.read = kafka.EpochOffset{Epoch: f.Copy.GetLeaderEpoch(), Offset: f.Copy.GetReadOffset()}
	}
	p.origin = event.Origin{
		LaterCluster: s.positions.LaterCluster(), TopicID: f.TopicID, Generation: f.Generation, Done: p.doneRanges, Receipts: receipts{p},
		Takeover: takeoverOf(f),
	}
	for _, text := range f.Notices {
		p.notice(text)
	}
	return p
}

func (p *partition) event(m *event.Message, attempt int) event.Event {
	return event.Event{Message: m, Source: p.shift.Work.Source, Series: p.series, Origin: &p.origin, Attempt: attempt}
}

// doneRanges is for actions, which run without the lock.
func (p *partition) doneRanges() progress.Ranges {
	p.shift.mu.Lock()
	defer p.shift.mu.Unlock()
	return p.Ranges()
}

func (p *partition) notice(text string) {
	p.notices = append(p.notices[max(len(p.notices)+1-maxNotices, 0):], &v1.Notice{Time: timestamppb.Now(), Text: text})
	p.urgent = true
	p.shift.commitSignal.raise()
}

func (p *partition) markDone(from, to int64) {
	if from >= to {
		return
	}
	p.Done(from, to)
	if p.unsaved = true; !p.uncommitted {
		p.uncommitted = true
		p.shift.commitSignal.raise()
	}
}

// Receive implements fetch.Sink.
func (p *partition) Receive(messages []event.Message, from, next, end int64, epoch int32) {
	s := p.shift
	s.mu.Lock()
	defer s.mu.Unlock()
	p.trouble.err = nil
	// The batch's epoch, where there is one: a later leader may never have heard of an epoch in which nothing was written.
	if epoch < 0 {
		epoch = p.epoch
	}
	if next > p.read.Offset || p.read.Epoch == kafka.NoEpoch {
		p.read = kafka.EpochOffset{Epoch: epoch, Offset: next}
	}
	if p.end = max(end, next); next == from || s.ending {
		return
	}
	now := clock()
	for i := range messages {
		m := &messages[i]
		// Offsets with no message are transaction markers, aborted writes, or compacted away.
		p.markDone(from, m.Offset)
		from = m.Offset + 1
		if s.filter == nil {
			p.admit(m, now)
		}
	}
	p.markDone(from, next)
	p.next = next
	if s.filter != nil {
		p.inbox = append(p.inbox, messages...)
		s.screenSignal.raise()
	}
	s.dispatch(now, 0, nil)
}

func (p *partition) admit(m *event.Message, now schedule.Time) {
	switch s := p.shift; {
	case p.IsDone(m.Offset):
		p.reader.Free(m.Size())
	case s.Settings.ManualAck && p.Delivered.Contains(m.Offset):
		s.scheduler.AddDelivered(*m, now)
	default:
		s.scheduler.Add(*m, now)
	}
}

// Stopped implements fetch.Sink.
func (p *partition) Stopped(err error) {
	p.shift.mu.Lock()
	defer p.shift.mu.Unlock()
	p.stopped = err
	p.trouble.set(err)
	p.shift.followSignal.raise()
}

// Crowded implements fetch.Sink.
func (p *partition) Crowded() { p.shift.followSignal.raise() }

// shed gives back the bytes that are over the reader's share. They are fetched again in their turn.
func (p *partition) shed() {
	if p.reader.Excess() == 0 {
		return
	}
	p.reader.Move(func(offset int64) int64 {
		p.shift.mu.Lock()
		defer p.shift.mu.Unlock()
		excess := p.reader.Excess()
		from, freed := p.shedInbox(excess)
		if lower, more := p.shift.scheduler.Shed(p.id, excess-freed, clock()); more > 0 {
			from, freed = lower, freed+more
		}
		if freed > 0 {
			p.reader.Free(freed)
			p.next, offset = from, from
		}
		return offset
	})
}

// copy returns the form for etcd, which holds all that a commit leaves out.
func (p *partition) copy() *storev1.Position {
	var delivered progress.Ranges
	if p.cut == nil {
		for _, offset := range p.shift.scheduler.Unacked(p.id) {
			delivered.Add(offset, offset+1)
		}
	}
	for _, r := range p.Delivered {
		delivered.Add(max(r.From, p.unseen()), r.To)
	}
	record := p.Record()
	record.Delivered, record.Notices = delivered.Lengths(p.Floor()), slices.Clone(p.notices)
	if p.cut == nil && p.read.Epoch != kafka.NoEpoch {
		record.LeaderEpoch, record.ReadOffset = new(p.read.Epoch), p.read.Offset
	}
	return record
}
