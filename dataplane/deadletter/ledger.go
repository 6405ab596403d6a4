package deadletter

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	// A span takes letters until it is spanWidth offsets wide. Past maxSpans in all, neighbours are joined.
	spanWidth         = 512
	maxSpans          = 512
	leastSpansAllowed = 4
	// recentLetters is how far back a letter that was written twice is known for a repeat.
	recentLetters = 1024
)

type span = storev1.Ledger_Span

// Ledger knows which of a subscription's dead letters are open. It is pure, and holds nothing
// for each letter: spans count the open ones, and ranges and sweeps name the closed ones.
type Ledger struct {
	log     string
	missing bool
	parts   []*part
	sweeps  []sweep
	job     *job
	recent  []uint64
	seen    map[uint64]bool
	// elsewhere keeps what is closed in the clusters that the connection has left, in case it comes back.
	elsewhere []*Ledger
	closings  []closing

	revision int64
	// changed and unsavedReads are since the last save, which took size bytes.
	changed      bool
	unsavedReads int64
	size         int
}

// part is one partition of the dead-letter topic.
type part struct {
	counted int64
	spans   []*span
	// closed may take in other subscriptions' records too, which joins its ranges.
	closed progress.Ranges
}

func ledgerOf(record *storev1.Ledger, revision int64) (*Ledger, error) {
	var fault error
	l := &Ledger{log: record.GetLog(), missing: record.GetMissing(), recent: record.GetRecent(), seen: map[uint64]bool{}, revision: revision, size: proto.Size(record)}
	for _, p := range record.GetPartitions() {
		l.parts = append(l.parts, &part{p.GetCounted(), p.GetSpans(), rangesOf(p.GetClosed(), &fault)})
	}
	for _, w := range record.GetSweeps() {
		l.sweeps = append(l.sweeps, sweepOf(w, &fault))
	}
	for _, c := range record.GetClosings() {
		l.closings = append(l.closings, closingOf(c, &fault))
	}
	if j := record.GetJob(); j != nil {
		l.job = &job{j.GetRedrive(), j.GetSubscriptionUid(), j.GetRequest(), offsetsOf(j.GetScope(), &fault), sweepOf(j.GetDone(), &fault)}
	}
	for _, other := range record.GetElsewhere() {
		left, err := ledgerOf(other, 0)
		l.elsewhere, fault = append(l.elsewhere, left), errors.Join(fault, err)
	}
	for _, hash := range l.recent {
		l.seen[hash] = true
	}
	if fault != nil {
		return nil, fmt.Errorf("reading the ledger of dead letters: %w", fault)
	}
	return l, nil
}

func (l *Ledger) record() *storev1.Ledger {
	record := &storev1.Ledger{Log: l.log, Missing: l.missing, Recent: l.recent}
	for _, p := range l.parts {
		record.Partitions = append(record.Partitions, &storev1.Ledger_Partition{
			Counted: p.counted, Spans: p.spans, Closed: &storev1.Ledger_Offsets{Lengths: p.closed.Lengths(0)},
		})
	}
	for _, w := range l.sweeps {
		record.Sweeps = append(record.Sweeps, w.record())
	}
	for _, c := range l.closings {
		record.Closings = append(record.Closings, c.record())
	}
	for _, left := range l.elsewhere {
		record.Elsewhere = append(record.Elsewhere, left.record())
	}
	if j := l.job; j != nil {
		record.Job = &storev1.Ledger_Job{Redrive: j.Redrive, SubscriptionUid: j.uid, Request: j.request, Scope: j.scope.record(), Done: j.done.record()}
	}
	return record
}

// Revision is that of the last load or save.
func (l *Ledger) Revision() int64 { return l.revision }

// Log tells the topic that the ledger is about from any other.
func (l *Ledger) Log() string { return l.log }

// Changed reports whether there is something to save.
func (l *Ledger) Changed() bool { return l.changed }

// Size is the bytes of the last load or save.
func (l *Ledger) Size() int { return l.size }

// Status returns the number of open letters, and a copy of the last redrive.
func (l *Ledger) Status() *v1.DeadLetterStatus {
	status := &v1.DeadLetterStatus{Redrive: l.Redrive()}
	for _, p := range l.present() {
		for _, s := range p.spans {
			status.Open += s.GetOpen()
		}
	}
	return status
}

// present is empty while the topic is missing. The parts are kept, for one broker's word that it is may be stale.
func (l *Ledger) present() []*part {
	if l.missing {
		return nil
	}
	return l.parts
}

func (l *Ledger) isOpen(s Stored) bool {
	return !l.parts[s.Record.Partition].closed.Contains(s.Record.Offset) && (!l.Redriving() || !l.job.done.closes(s)) &&
		!slices.ContainsFunc(l.sweeps, func(w sweep) bool { return w.closes(s) })
}

// follow resets the ledger if the dead-letter topic was created again or the cluster changed.
func (l *Ledger) follow(log string, partitions int) {
	if log != l.log {
		l.Cancel("the dead-letter topic was replaced")
		if l.job != nil {
			l.job.scope = Offsets{}
		}
		l.turnTo(log)
	}
	for len(l.parts) < partitions {
		l.parts = append(l.parts, new(part))
	}
}

// turnTo forgets only a topic that another has replaced in its own cluster, for that one is gone for good.
func (l *Ledger) turnTo(log string) {
	known := append(slices.Clone(l.elsewhere), &Ledger{log: l.log, parts: l.parts, sweeps: l.sweeps})
	l.log, l.parts, l.sweeps, l.elsewhere, l.recent, l.seen, l.changed = log, nil, nil, nil, nil, map[uint64]bool{}, true
	for _, other := range known {
		if other.log == log {
			l.parts, l.sweeps = other.parts, other.sweeps
		} else if other.log != "" && path.Dir(other.log) != path.Dir(log) {
			l.elsewhere = append(l.elsewhere, other)
		}
	}
}

// bound forgets what lies outside the partition's log.
func (l *Ledger) bound(partition int32, oldest, end int64) {
	p := l.parts[partition]
	if end < p.counted {
		// Other letters will take these offsets.
		l.Cancel("the dead-letter topic lost its end")
		l.closings = nil
		p.counted, p.closed, l.changed = end, within(p.closed, 0, end), true
		for _, w := range l.sweeps {
			w.offsets[partition] = within(w.offsets[partition], 0, end)
		}
	}
	p.counted = max(p.counted, oldest)
	p.spans = slices.DeleteFunc(p.spans, func(s *span) bool {
		if s.GetFrom() < oldest || s.GetTo() > end {
			s.From, s.To, s.Stale, l.changed = max(s.GetFrom(), oldest), min(s.GetTo(), end), true, true
		}
		return s.GetFrom() >= s.GetTo()
	})
}

// count takes in the next letter of its partition.
func (l *Ledger) count(s Stored) {
	l.noteReplaced(s)
	p, offset, at := l.parts[s.Record.Partition], s.Record.Offset, s.Record.Timestamp
	if l.repeats(s) {
		p.closed.Add(offset, offset+1)
		return
	}
	if n := len(p.spans); n == 0 || offset-p.spans[n-1].GetFrom() >= spanWidth {
		if n >= max(maxSpans/len(l.parts), leastSpansAllowed) {
			p.joinNarrowest()
		}
		p.spans = append(p.spans, &span{From: offset, Earliest: at, Latest: at})
	}
	join(p.spans[len(p.spans)-1], &span{To: offset + 1, Open: 1, Earliest: at, Latest: at})
}

func (l *Ledger) repeats(s Stored) bool {
	id := s.header("event-id")
	hash := xxhash.Sum64(id)
	if len(id) == 0 || l.seen[hash] {
		return len(id) > 0
	}
	if len(l.recent) >= recentLetters {
		delete(l.seen, l.recent[0])
		l.recent = l.recent[1:]
	}
	l.recent, l.seen[hash] = append(l.recent, hash), true
	return false
}

func join(s, next *span) {
	s.To, s.Open, s.Stale = next.GetTo(), s.GetOpen()+next.GetOpen(), s.GetStale() || next.GetStale()
	s.Earliest, s.Latest = min(s.GetEarliest(), next.GetEarliest()), max(s.GetLatest(), next.GetLatest())
}

func (p *part) joinNarrowest() {
	width := func(i int) int64 { return p.spans[i+1].GetTo() - p.spans[i].GetFrom() }
	best := 0
	for i := range len(p.spans) - 1 {
		if width(i) < width(best) {
			best = i
		}
	}
	join(p.spans[best], p.spans[best+1])
	p.spans = slices.Delete(p.spans, best+1, best+2)
}

// spanAt returns nil where no letter is open.
func (l *Ledger) spanAt(at Place) *span {
	if int(at.Partition) >= len(l.parts) {
		return nil
	}
	spans := l.parts[at.Partition].spans
	i := sort.Search(len(spans), func(i int) bool { return spans[i].GetTo() > at.Offset })
	if i == len(spans) || spans[i].GetFrom() > at.Offset {
		return nil
	}
	return spans[i]
}

// candidates returns the offsets of a partition at which open letters may meet the criteria.
func (l *Ledger) candidates(partition int32, c *Criteria) (r progress.Ranges) {
	for _, s := range l.parts[partition].spans {
		if someMayMeet(c, s) {
			r.Add(s.GetFrom(), s.GetTo())
		}
	}
	return without(r, l.parts[partition].closed)
}

// close records a sweep. The caller sees to the spans' counts.
func (l *Ledger) close(w sweep) {
	l.changed = true
	i := slices.IndexFunc(l.sweeps, func(old sweep) bool { return proto.Equal(old.criteria, w.criteria) })
	if i < 0 && !selectsAll(w.criteria) {
		i, l.sweeps = len(l.sweeps), append(l.sweeps, sweep{w.criteria, Offsets{}})
	}
	for partition, ranges := range w.offsets {
		for _, r := range ranges {
			if i < 0 {
				l.parts[partition].closed.Add(r.From, r.To)
			} else {
				l.sweeps[i].offsets.add(partition, r.From, r.To)
			}
		}
	}
}

// tidy drops the spans that are left with no open letter, and all that was kept only for them.
func (l *Ledger) tidy() {
	for _, p := range l.parts {
		// A count can be too high, where compaction has taken letters.
		p.spans = slices.DeleteFunc(p.spans, func(s *span) bool {
			empty := s.GetOpen() <= 0 && !s.GetStale() || len(without(stretch(s.GetFrom(), s.GetTo()), p.closed)) == 0
			if empty {
				p.closed.Add(s.GetFrom(), s.GetTo())
			}
			return empty
		})
		var gap int64
		for _, s := range p.spans {
			p.closeGap(gap, s.GetFrom())
			gap = s.GetTo()
		}
		p.closeGap(gap, p.counted)
	}
	l.sweeps = slices.DeleteFunc(l.sweeps, func(w sweep) bool {
		for partition, ranges := range w.offsets {
			if slices.ContainsFunc(l.parts[partition].spans, func(s *span) bool { return len(within(ranges, s.GetFrom(), s.GetTo())) > 0 }) {
				return false
			}
		}
		return true
	})
}

// closeGap makes one range of those between two spans. It adds none, or a shared topic would add them for ever.
func (p *part) closeGap(from, to int64) {
	if len(within(p.closed, from, to)) > 0 {
		p.closed.Add(from, to)
	}
}
