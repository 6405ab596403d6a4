package consume

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/deadletter"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/onerror"
	"github.com/millrace-io/millrace/dataplane/schedule"
	"github.com/millrace-io/millrace/dataplane/slots"
	"github.com/millrace-io/millrace/dataplane/work"
	"github.com/millrace-io/millrace/internal/filter"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

// maxUnacked bounds the messages of one group that await acknowledgement.
const maxUnacked = 10_000

// shift is a stretch of reading with one set of partitions and positions. Whatever would
// change those (a new topic id, a reset from outside) ends it, and the group opens another.
type shift struct {
	*Config
	// filter is nil where every message runs, and handler where there is no error handler.
	filter      *filter.Filter
	action      action.Action
	doubts      *action.Doubts
	handler     *onerror.Handler
	topic       *kafka.Topic
	deadLetters deadletter.Topic
	partitions  map[int32]*partition
	seat        *slots.Seat
	// positionKeeper is nil unless the action keeps a position of its own.
	positionKeeper action.PositionKeeper
	// positions is where etcd keeps the copies for the topic's cluster.
	positions store.Ref
	// findings are kept until the shift runs, by when their positions are saved.
	findings []finding
	// keeper is nil but in group 0, and feed until a redrive comes.
	keeper *keeper
	feed   atomic.Pointer[feed]

	// Each of these wakes one of the shift's loops.
	dispatchSignal, commitSignal, followSignal, screenSignal, receiptSignal signal
	workers                                                                 sync.WaitGroup

	mu        sync.Mutex
	scheduler *schedule.Scheduler
	pace      pace
	runners   runners
	activity  activity
	// runs is the context of the action's calls.
	runs context.Context //nolint:containedctx // Runs start from callbacks that have none.
	// alarm is when the dispatch loop wakes by itself, or 0.
	alarm schedule.Time
	// askingSince is since when the seat has waited for slots, or 0.
	askingSince schedule.Time
	// ending means that no run starts. closed means that positions no longer change.
	ending, closed bool
	// lettersFailing means that the last dead letter could not be written.
	lettersFailing bool
	cause          error
	commitTrouble  trouble
	saveTrouble    trouble
	verifyTrouble  trouble
	metadataLimit  *int
	streak         streak
	weakness       string
}

type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newShift(g *Group, topic *kafka.Topic, positions store.Ref, task work.Task, findings []finding) *shift {
	s := &shift{
		Config: &g.Config, topic: topic, positions: positions, filter: task.Filter, action: task.Action, doubts: task.Doubts, handler: g.handler, keeper: g.keeper,
		deadLetters:    deadletter.Topic{Cluster: g.Cluster, Producer: g.Producer, Settings: g.Settings},
		partitions:     map[int32]*partition{},
		dispatchSignal: newSignal(), commitSignal: newSignal(), followSignal: newSignal(), screenSignal: newSignal(),
		receiptSignal: newSignal(), positionKeeper: task.Positions,
		metadataLimit: &g.metadataLimit, findings: findings,
	}
	s.seat = g.Subscription.account.Seat(s.dispatchSignal.raise)
	s.scheduler = schedule.New(schedule.Config{
		Settings:   *g.Settings,
		BatchAim:   min(g.Settings.GroupTimeout(), resource.ActionTimeout(g.Work.Action)/2),
		MaxUnacked: maxUnacked,
		Random:     rand.Float64,
		Done:       s.done,
	})
	for i := range findings {
		s.partitions[findings[i].Partition] = newPartition(s, &findings[i])
	}
	return s
}

// run returns why the shift ended, or nil if it was told to.
func (s *shift) run(ctx, runs context.Context, drain <-chan struct{}) error {
	defer s.action.Close()
	s.traceResets()
	if len(s.partitions) > 0 {
		s.Subscription.countReading(+1, len(s.topic.Partitions))
		defer s.Subscription.countReading(-1, len(s.topic.Partitions))
		s.pace.limiter = s.Subscription.limiter
	}
	s.mu.Lock()
	s.runs = runs
	for id, p := range s.partitions {
		p.reader = s.Fetcher.Open(s.topic.Name, id, p.next, &s.Subscription.fetched, tracedSink{p})
	}
	s.mu.Unlock()

	upkeep, stopUpkeep := context.WithCancel(ctx)
	defer stopUpkeep()
	var loops sync.WaitGroup
	loops.Go(func() { s.commitLoop(upkeep) })
	loops.Go(func() { s.followLoop(upkeep) })
	if s.filter != nil {
		loops.Go(func() { s.screenLoop(upkeep) })
	}
	if s.positionKeeper != nil {
		loops.Go(func() { s.verifyLoop(upkeep) })
	}
	s.dispatchLoop(drain)
	s.workers.Wait()
	stopUpkeep()
	loops.Wait()

	s.mu.Lock()
	s.closed = true
	s.runners.close()
	s.closeCalls()
	for _, p := range s.partitions {
		p.applyRewind()
		p.restart()
	}
	s.mu.Unlock()
	for _, p := range s.partitions {
		p.reader.Close()
	}
	s.collect(time.Now())
	s.flush(ctx)
	return s.cause
}

// end lets the runs under way finish. It starts no more, and takes in no more messages.
func (s *shift) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ending {
		s.ending, s.cause = true, cause
		s.scheduler.Drain()
		s.dispatchSignal.raise()
	}
}

// dispatchLoop starts the runs that a timer or a freed slot makes possible. Messages that arrive
// and runs that end do that themselves, which saves a hop. It returns once the shift has drained.
func (s *shift) dispatchLoop(drain <-chan struct{}) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for fetching := true; ; {
		s.mu.Lock()
		now := clock()
		s.alarm = now // No earlier time can come up, so dispatch will not signal this loop.
		s.dispatch(now, 0, nil)
		s.alarm = s.nextWake(now)
		ending, drained, alarm := s.ending, s.drained(), s.alarm
		s.mu.Unlock()
		if ending && fetching {
			fetching = false
			for _, p := range s.partitions {
				p.reader.Stop()
			}
		}
		if drained {
			return
		}
		timer.Stop()
		if alarm != 0 {
			timer.Reset(alarm - now)
		}
		select {
		case <-drain:
			drain = nil
			s.end(nil)
		case <-s.dispatchSignal:
		case <-timer.C:
		}
	}
}
