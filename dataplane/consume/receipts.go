package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// A fail-over loses the last few seconds of writes, so the target is looked at soon after a write. The gap
// then doubles, which still finds a restored backup, and lets an idle database go to sleep.
const (
	firstVerifyGap = 2 * time.Second
	lastVerifyGap  = 15 * time.Minute
	// failedVerifyGap is the longest gap while the target does not answer, since that may be a fail-over.
	failedVerifyGap = 15 * time.Second
)

var errWritesLost = errors.New("the target has lost writes, so their messages are read again")

// rewind is what a partition goes back to when its shift ends.
type rewind struct {
	kept    progress.Ranges
	receipt *storev1.Receipt
}

// receipts implements event.Receipts for a partition. Actions call it without the shift's lock.
type receipts struct{ *partition }

func (r receipts) Receipt() *storev1.Receipt {
	r.shift.mu.Lock()
	defer r.shift.mu.Unlock()
	return r.Position.Receipt
}

func (r receipts) SetReceipt(receipt *storev1.Receipt) {
	r.shift.mu.Lock()
	defer r.shift.mu.Unlock()
	r.Position.Receipt = receipt
	r.shift.receiptSignal.raise()
}

func (r receipts) Rewind(kept progress.Ranges, receipt *storev1.Receipt) {
	r.shift.mu.Lock()
	r.rewind = &rewind{kept, receipt}
	r.shift.mu.Unlock()
	r.shift.end(errWritesLost)
}

// applyRewind keeps the generation, so that the messages keep their ids, and the target's own position still counts.
func (p *partition) applyRewind() {
	if p.rewind == nil {
		return
	}
	undone := p.KeepOnly(p.rewind.kept)
	p.Receipt = p.rewind.receipt
	p.uncommitted = true
	p.moveOn(p.Floor(), fmt.Sprintf("the database has lost rows that were written to it, as after a fail-over or a restore, "+
		"so %d messages of partition %d are read again, from offset %d", undone, p.id, p.Floor()))
}

// verifyLoop finds lost writes in partitions that have no new messages, whose runs would find them.
func (s *shift) verifyLoop(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for gap := firstVerifyGap; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.receiptSignal:
			if gap > firstVerifyGap {
				gap = firstVerifyGap
				timer.Reset(gap)
			}
			continue
		case <-timer.C:
		}
		var err error
		if origins := s.restingOrigins(); len(origins) > 0 {
			err = s.positionKeeper.VerifyPositions(ctx, origins)
		}
		s.noteTrouble(ctx, &s.verifyTrouble, "cannot check that the target still has all writes; trying again", err)
		gap = min(2*gap, lastVerifyGap)
		if err != nil {
			gap = min(gap, failedVerifyGap)
		}
		timer.Reset(gap)
	}
}

// restingOrigins returns those of the partitions that have a receipt, and not from the last moment.
func (s *shift) restingOrigins() map[int32]*event.Origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	origins := map[int32]*event.Origin{}
	for id, p := range s.partitions {
		if p.Receipt != nil && p.Receipt.GetWriteTime() != time.Now().Unix() {
			origins[id] = &p.origin
		}
	}
	return origins
}
