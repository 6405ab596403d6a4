package consume

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/filter"
)

const (
	// A turn at one partition ends at either of these, so that a slow filter still takes them in turn.
	screenChunk = 1024
	screenSlice = 5 * time.Millisecond
	// A backlog is judged on a core for each screenPerCore messages, each taking screenStep at a time.
	screenPerCore = 128
	screenStep    = 16
	screenRetry   = time.Second
)

// verdict is what the filter made of one message.
type verdict struct {
	passes bool
	err    error
}

// screenLoop takes fetched messages through the filter. It stands before the scheduler, so that
// a dropped message costs no slot, token or place in a batch. It stands apart from the fetch loops,
// so that one subscription's slow filter or schema registry holds up no other.
func (s *shift) screenLoop(ctx context.Context) {
	var chunk []event.Message
	var verdicts []verdict
	for ctx.Err() == nil {
		var retry <-chan time.Time
		moved := false
		for _, p := range s.partitions {
			s.mu.Lock()
			chunk = append(chunk[:0], p.inbox[:min(len(p.inbox), screenChunk)]...)
			sheds, due, ending := p.sheds, time.Until(p.screenAfter), s.ending
			s.mu.Unlock()
			if ending {
				return
			}
			if len(chunk) > 0 && due > 0 {
				retry = time.After(due)
			} else if len(chunk) > 0 {
				var err error
				verdicts, err = s.judge(ctx, p, chunk, verdicts[:0])
				p.sort(verdicts, sheds, err)
				moved = true
			}
			clear(chunk)
		}
		if !moved {
			select {
			case <-ctx.Done():
			case <-s.screenSignal:
			case <-retry:
			}
		}
	}
}

// judge returns verdicts for the start of the chunk: as many as there was time for,
// and none from the first error on that is no fault of its message.
func (s *shift) judge(ctx context.Context, p *partition, chunk []event.Message, verdicts []verdict) ([]verdict, error) {
	verdicts = slices.Grow(verdicts, len(chunk))[:len(chunk)]
	unseen := s.Subscription.unseenBy(s.filter)
	var taken atomic.Int64
	until := clock() + screenSlice
	work := func() {
		for more := true; more; more = clock() < until {
			to := int(taken.Add(screenStep))
			for i := to - screenStep; i < min(to, len(chunk)); i++ {
				e := p.event(&chunk[i], 1)
				passes, err := e.Passes(ctx, s.filter)
				verdicts[i] = verdict{passes, err}
				if passing(ctx, err) {
					return
				}
				if err == nil && !unseen.Done() {
					unseen.Observe(e.SeenBy(s.filter), passes)
				}
			}
			if to >= len(chunk) {
				return
			}
		}
	}
	var others sync.WaitGroup
	for range min(len(chunk)/screenPerCore, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	verdicts = verdicts[:min(int(taken.Load()), len(chunk))]
	if i := slices.IndexFunc(verdicts, func(v verdict) bool { return passing(ctx, v.err) }); i >= 0 {
		return verdicts[:i], verdicts[i].err
	}
	return verdicts, nil
}

// unseenBy is shared by the groups and outlives their restarts. Their filters all come from one definition.
func (s *Subscription) unseenBy(f *filter.Filter) *filter.Unseen {
	if s.unseen.Load() == nil {
		s.unseen.CompareAndSwap(nil, filter.NewUnseen(f))
	}
	return s.unseen.Load()
}

// filterStatus is nil until the filter has judged a message.
func (s *Subscription) filterStatus() *v1.FilterStatus {
	if unseen := s.unseen.Load(); unseen != nil {
		if fields, known := unseen.Fields(); known {
			return &v1.FilterStatus{UnseenFields: fields}
		}
	}
	return nil
}

// sort takes the judged messages out of the inbox. They stay there until now, so that
// an acknowledgement or a saved position never finds them in no place at all.
func (p *partition) sort(verdicts []verdict, sheds int, stall error) {
	s := p.shift
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.screenTrouble.set(stall); stall != nil {
		p.screenAfter = time.Now().Add(screenRetry)
	}
	// Once the shift is ending, the filter may be the old one, and the next shift must judge.
	if sheds != p.sheds || s.ending {
		return
	}
	now, freed, dropped := clock(), 0, 0
	traced := s.Work.Trace.Wants(v1.Trace_CONSUMER, v1.Trace_INFO)
	for i, v := range verdicts {
		switch m := &p.inbox[i]; {
		case v.err != nil && !p.IsDone(m.Offset):
			s.scheduler.AddRejected(*m, v.err, now)
		case v.passes || p.IsDone(m.Offset):
			p.admit(m, now)
		default:
			p.markDone(m.Offset, m.Offset+1)
			freed, dropped = freed+m.Size(), dropped+1
			if traced {
				s.Work.Trace.Filtered(new(p.event(m, 0)))
			}
		}
	}
	clear(p.inbox[:len(verdicts)])
	p.inbox = p.inbox[len(verdicts):]
	p.filtered += int64(dropped)
	s.activity.Filtered += uint64(dropped)
	s.Subscription.metrics.Filtered(dropped)
	p.reader.Free(freed)
	s.dispatch(now, 0, nil)
}

// shedInbox drops the newest unscreened messages until bytes are freed, and returns the lowest offset dropped.
func (p *partition) shedInbox(bytes int) (from int64, freed int) {
	for ; len(p.inbox) > 0 && freed < bytes; p.sheds++ {
		last := &p.inbox[len(p.inbox)-1]
		from, freed = last.Offset, freed+last.Size()
		*last, p.inbox = event.Message{}, p.inbox[:len(p.inbox)-1]
	}
	return from, freed
}

// unseen is the first offset that the scheduler has not been given.
func (p *partition) unseen() int64 {
	if len(p.inbox) > 0 {
		return p.inbox[0].Offset
	}
	return p.next
}
