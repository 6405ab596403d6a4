package deadletter

import (
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/progress"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/eventid"
)

// maxRebuiltRanges keeps what is closed for redrives that the ledger never knew from outgrowing its record.
const maxRebuiltRanges = 20_000

// job is a redrive. It runs the open letters in its scope that meet done's criteria.
type job struct {
	*v1.Redrive
	uid     string
	request uint64
	scope   Offsets
	done    sweep
}

// Fate is what became of a letter in a redrive.
type Fate int

// The fates. Passed is for offsets that hold no letter of the redrive.
const (
	Passed Fate = iota
	Succeeded
	FailedAgain
	Filtered
)

// Settlement says that a redrive is through with some offsets: one, unless they were Passed.
type Settlement struct {
	Redrive   int64
	Partition int32
	progress.Range
	Fate Fate
	// Log is the ledger's as the letters were read, or empty for whichever it has now.
	Log string
}

// Settled returns the settlement of one letter.
func Settled(redrive int64, at Place, fate Fate) Settlement {
	return Settlement{Redrive: redrive, Partition: at.Partition, Range: progress.Range{From: at.Offset, To: at.Offset + 1}, Fate: fate}
}

// Redrive returns a copy of the one under way, or else of the last, or nil.
func (l *Ledger) Redrive() *v1.Redrive {
	if l.job == nil {
		return nil
	}
	return proto.CloneOf(l.job.Redrive)
}

// Redriving reports whether a redrive is under way.
func (l *Ledger) Redriving() bool { return l.job != nil && l.job.GetState() == v1.Redrive_RUNNING }

// Left returns the offsets that the redrive under way is not through with.
func (l *Ledger) Left() Offsets {
	left := Offsets{}
	for partition, scope := range l.job.scope {
		if rest := without(scope, l.job.done.offsets[partition]); len(rest) > 0 {
			left[partition] = rest
		}
	}
	return left
}

// Outside returns all of a partition's offsets that are not in the set.
func (o Offsets) Outside(partition int32) progress.Ranges {
	return without(stretch(0, math.MaxInt64), o[partition])
}

// start goes by the clock, so that ids also rise past those of a ledger that has been lost.
func (l *Ledger) start(j *job, now time.Time) {
	j.Id, j.State, j.StartTime = max(now.UnixMilli(), l.Redrive().GetId()+1), v1.Redrive_RUNNING, timestamppb.New(now)
	l.job, l.changed = j, true
	l.addClosing(v1.DeadLetter_REDRIVE, j.GetStartTime(), sweep{j.done.criteria, j.scope})
}

// Settle may be given the same settlement again.
func (l *Ledger) Settle(s Settlement) {
	if s.Log != "" && s.Log != l.log {
		// The run has outlasted a change of the topic, and here other letters have its offsets.
		for _, left := range l.elsewhere {
			left.Settle(s)
			l.changed = l.changed || left.changed
		}
		return
	}
	j, at := l.job, Place{s.Partition, s.From}
	current := j != nil && j.GetId() == s.Redrive
	switch {
	case current && (j.GetState() == v1.Redrive_DONE || !j.scope.contains(at) || s.Fate != Passed && j.done.offsets.contains(at)):
		return
	case current && s.Fate == Succeeded:
		j.Succeeded++
	case current && s.Fate == FailedAgain:
		j.Failed++
	case current && s.Fate == Filtered:
		j.Filtered++
	}
	running := current && l.Redriving()
	if current && (running || s.Fate != Passed) {
		j.done.offsets.add(s.Partition, s.From, s.To)
		l.changed = true
	}
	span := l.spanAt(at)
	switch {
	case s.Fate == Passed || span == nil || l.parts[at.Partition].closed.Contains(at.Offset):
	case running:
		span.Open--
	default:
		// A run that outlasted a cancel. A discard may have closed its letter since, and only reading it would tell.
		l.parts[at.Partition].closed.Add(s.From, s.To)
		span.Stale, l.changed = true, true
	}
}

// noteReplaced closes the letter that s takes the place of. So one that failed again does not run
// twice, though its redrive was cut short by a crash, or came after the backup that the ledger is from.
func (l *Ledger) noteReplaced(s Stored) {
	replaces := s.header("replaces")
	if replaces == nil {
		return
	}
	redrive, last := s.number("redrive", 0), l.Redrive().GetId()
	if redrive < last || redrive > last && len(l.parts[s.Record.Partition].closed) >= maxRebuiltRanges {
		return
	}
	if partition, offset, err := eventid.ParseLetter(string(replaces)); err == nil {
		l.Settle(Settled(redrive, Place{partition, offset}, FailedAgain))
	}
}

// Conclude ends the redrive under way, once nothing is Left.
func (l *Ledger) Conclude() {
	j := l.job
	j.Total, j.Estimated = j.GetSucceeded()+j.GetFailed()+j.GetFiltered(), false
	l.end(v1.Redrive_DONE, "")
}

// Cancel ends the redrive under way, if there is one.
func (l *Ledger) Cancel(reason string) {
	if l.Redriving() {
		l.end(v1.Redrive_CANCELLED, reason)
	}
}

func (l *Ledger) end(state v1.Redrive_State, reason string) {
	j := l.job
	j.State, j.Reason, j.EndTime = state, reason, timestamppb.Now()
	l.endClosing(j)
	l.close(j.done)
	if !selectsAll(j.done.criteria) {
		// No open letter between the scope's ranges meets the criteria, so one range can stand for them all.
		through, left := Offsets{}, l.Left()
		for partition, scope := range j.scope {
			if rest := left[partition]; len(rest) > 0 {
				through.add(partition, 0, rest[0].From)
			} else {
				through.add(partition, 0, scope[len(scope)-1].To)
			}
		}
		l.close(sweep{j.done.criteria, through})
	}
	if state == v1.Redrive_DONE {
		j.scope, j.done.offsets = Offsets{}, Offsets{}
	}
	l.tidy()
}
