// Package schedule decides what one partition group runs next, and what follows each outcome.
//
// It is pure: the caller brings the time and the randomness, does the I/O and holds the lock.
package schedule

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// Config is a subscription's settings, and the scheduler's ties to its caller.
type Config struct {
	resource.Settings
	// BatchAim is the longest that an automatic batch should run.
	BatchAim time.Duration
	// MaxUnacked bounds the messages that are sent and not acknowledged.
	MaxUnacked int
	// Random returns a number in [0, 1).
	Random func() float64
	// Done is told of each item that is done, once.
	Done func(*Item)
}

// Scheduler holds the fetched messages of one partition group until they are done.
type Scheduler struct {
	Config
	partitions map[int32]*partition
	// ring takes the partitions in turn, so that one's backlog does not hold up the others.
	ring []*partition
	turn int

	readyLanes, readyItems, readyBytes int
	waiting                            laneHeap
	// letters are the lanes whose head is due to go to the dead letters.
	letters []*lane
	// unacked is in the order of sending, and so of expiry.
	unacked list
	memos   memos

	writing map[*Letter]struct{}

	running, runningItems   int
	draining                bool
	gate                    gate
	sizer                   sizer
	lastSuccess, lastGiveUp Time
}

// New returns an empty scheduler.
func New(config Config) *Scheduler {
	return &Scheduler{
		Config:     config,
		partitions: map[int32]*partition{},
		writing:    map[*Letter]struct{}{},
		gate:       gate{window: float64(config.MaxInFlight)},
		memos:      memos{ready: map[*lane]struct{}{}},
		sizer:      newSizer(&config),
	}
}

// Add queues a message. Each partition's messages must come in the order of their offsets.
func (s *Scheduler) Add(m event.Message, now Time) {
	p, it := s.admit(m, now)
	it.older, p.newest = p.newest, it
	s.enqueue(p, it, now)
}

func (s *Scheduler) admit(m event.Message, now Time) (*partition, *Item) {
	p := s.partitions[m.Partition]
	if p == nil {
		p = &partition{lanes: map[uint64]*lane{}, items: map[int64]*Item{}, highestRun: -1}
		s.partitions[m.Partition] = p
		s.ring = append(s.ring, p)
	}
	it := &Item{Message: m, arrived: now}
	if s.ManualAck {
		p.items[m.Offset] = it
	}
	return p, it
}

func (s *Scheduler) enqueue(p *partition, it *Item, now Time) {
	l := s.laneFor(p, it)
	it.lane = l
	if l.tail != nil && l.tail.Offset < it.Offset {
		l.insertBefore(it, nil)
		if l.state == ready {
			s.readyItems++
			s.readyBytes += it.Size()
		}
		return
	}
	at := l.head
	for at != nil && at.Offset < it.Offset {
		at = at.next
	}
	s.detach(l)
	l.insertBefore(it, at)
	s.settle(l, now)
}

func (s *Scheduler) laneFor(p *partition, it *Item) *lane {
	var key uint64
	switch {
	case s.Ordering == v1.Subscription_KEY && it.Key != nil:
		key = xxhash.Sum64(it.Key)
	case s.Ordering != v1.Subscription_PARTITION:
		return &lane{partition: p}
	}
	l := p.lanes[key]
	if l == nil {
		l = &lane{partition: p, key: key, shared: true}
		p.lanes[key] = l
	}
	return l
}

// detach takes a lane out of its heap so that its head can change. A busy lane stays busy.
func (s *Scheduler) detach(l *lane) {
	switch l.state {
	case ready:
		l.partition.ready.remove(l)
		s.countReady(l, -1)
	case waiting:
		s.waiting.remove(l)
		s.memos.count(l, -1)
	case busy, loose:
		return
	}
	l.state = loose
}

// settle puts a loose lane where its head says that it belongs.
func (s *Scheduler) settle(l *lane, now Time) {
	head := l.head
	if head != nil && head.skip != nil && l.state == loose && head.troubled().letter != head.skip {
		s.giveUp(head, now)
	}
	switch {
	case l.state != loose:
	case head == nil:
		if l.shared {
			delete(l.partition.lanes, l.key)
		}
	case head.runnable(now):
		l.state, l.cursor = ready, head
		l.partition.ready.add(l, head.Offset)
		s.countReady(l, +1)
	case head.due > now:
		l.state = waiting
		s.waiting.add(l, int64(head.due))
		s.memos.count(l, +1)
	default:
		l.state, l.cursor, head.running = busy, head, true
		s.letters = append(s.letters, l)
	}
}

func (s *Scheduler) countReady(l *lane, sign int) {
	s.readyLanes += sign
	s.readyItems += sign * l.len
	s.readyBytes += sign * l.bytes
	s.memos.count(l, sign)
}

// unqueue takes an item that is not running out of its lane.
func (s *Scheduler) unqueue(it *Item, now Time) {
	l := it.lane
	s.detach(l)
	l.remove(it)
	s.settle(l, now)
}

// finish reports an item that is in no list any more as done.
func (s *Scheduler) finish(it *Item) {
	if s.ManualAck {
		delete(s.partitions[it.Partition].items, it.Offset)
	}
	s.Done(it)
}

// Advance makes ready what has waited long enough. Call it before Runnable.
func (s *Scheduler) Advance(now Time) {
	for len(s.waiting) > 0 && Time(s.waiting[0].rank) <= now {
		l := s.waiting[0]
		s.detach(l)
		s.settle(l, now)
	}
	for it := s.unacked.head; it != nil && it.due <= now; it = s.unacked.head {
		s.unacked.remove(it)
		s.enqueue(s.partitions[it.Partition], it, now)
	}
}

// NextWake returns when time alone may next make something runnable, or 0 for never.
func (s *Scheduler) NextWake(now Time) Time {
	var next Time
	consider := func(t Time) {
		if t > now && (next == 0 || t < next) {
			next = t
		}
	}
	if len(s.waiting) > 0 {
		consider(Time(s.waiting[0].rank))
	}
	if s.unacked.head != nil {
		consider(s.unacked.head.due)
	}
	if s.readyLanes > 0 {
		consider(s.gate.opensAt())
		consider(s.fillsUntil())
	}
	return next
}

// Idle reports whether no run is under way, and no dead letter is being written.
func (s *Scheduler) Idle() bool { return s.running+len(s.writing) == 0 }

// Shed drops a partition's newest items, of those above any that has run, until bytes are freed.
// It returns the lowest offset dropped, from which the caller must fetch again, and the bytes freed.
func (s *Scheduler) Shed(id int32, bytes int, now Time) (from int64, freed int) {
	p := s.partitions[id]
	for p != nil && freed < bytes && p.newest != nil && p.newest.Offset > p.highestRun {
		it := p.newest
		p.newest = it.older
		s.unqueue(it, now)
		delete(p.items, it.Offset)
		from, freed = it.Offset, freed+it.Size()
	}
	return from, freed
}

// touch ends the chain for Shed at an item that has run or was acknowledged.
func (p *partition) touch(it *Item) {
	p.highestRun = max(p.highestRun, it.Offset)
	it.older = nil
	if p.newest == it {
		p.newest = nil
	}
}

// backoff doubles with each try, and takes a random share of between half and all of that.
func (s *Scheduler) backoff(tries int) time.Duration {
	wait := s.InitialBackoff
	for ; tries > 1 && wait < s.MaxBackoff; tries-- {
		wait *= 2
	}
	return time.Duration(float64(min(wait, s.MaxBackoff)) * (0.5 + s.Random()/2))
}
