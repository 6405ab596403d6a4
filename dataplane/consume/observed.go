package consume

import (
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/metrics"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// tracedSink is a partition that tells the traces of what it is given.
type tracedSink struct{ *partition }

// Receive implements fetch.Sink.
func (p tracedSink) Receive(messages []event.Message, from, next, end int64, epoch int32) {
	if scope := p.shift.Work.Trace; scope.Wants(v1.Trace_CONSUMER, v1.Trace_DEBUG) {
		for i := range messages {
			scope.Received(new(p.event(&messages[i], 0)))
		}
	}
	p.partition.Receive(messages, from, next, end, epoch)
}

// traceAck has only the position, since the message may be with an earlier owner.
func (p *partition) traceAck(offset int64, upTo bool) {
	if scope := p.shift.Work.Trace; scope.Wants(v1.Trace_CONSUMER, v1.Trace_INFO) {
		scope.Acknowledged(new(p.event(&event.Message{Partition: p.id, Offset: offset}, 0)), upTo)
	}
}

func (f *feed) traceReceipt(record *event.Message) {
	if scope := f.shift.Work.Trace; scope.Wants(v1.Trace_CONSUMER, v1.Trace_DEBUG) {
		scope.Received(new(f.event(record, 0)))
	}
}

func (f *feed) traceFiltered(record *event.Message) {
	if scope := f.shift.Work.Trace; scope.Wants(v1.Trace_CONSUMER, v1.Trace_INFO) {
		scope.Filtered(new(f.event(record, 0)))
	}
}

// traceResets tells of the partitions that this shift does not take up where they were left.
func (s *shift) traceResets() {
	for _, f := range s.findings {
		for _, why := range f.Notices {
			s.Work.Trace.Reset(s.topic.Name, f.Partition, f.Floor(), why)
		}
	}
	s.findings = nil
}

// moveOn tells the status and the traces why the partition, in the middle of a shift, goes on from another offset.
func (p *partition) moveOn(offset int64, why string) {
	p.notice(why)
	p.shift.Work.Trace.Reset(p.shift.topic.Name, p.id, offset, why)
}

// Load says what the group is doing now.
func (g *Group) Load() metrics.Load {
	load := metrics.Load{Groups: 1}
	if s, _ := g.current(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if load.Runs = len(s.runners.all) - len(s.runners.idle); s.askingSince != 0 {
			load.WaitingForSlots = 1
		}
		if s.commitTrouble.err != nil {
			load.FailingCommits = 1
		}
	}
	return load
}
