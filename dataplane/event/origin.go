package event

import (
	"time"

	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// Origin is the reading of one partition that an event came from, for an action that keeps a position of its own.
type Origin struct {
	// LaterCluster is the cluster's id, or empty on the first cluster that the subscription has read.
	LaterCluster string
	TopicID      string
	// Generation rises with each reset.
	Generation uint64
	// Done returns the offsets that are done by now, from 0 up: acted on, filtered or given up.
	Done func() progress.Ranges
	// Takeover is nil unless the last owner may have left calls that a target is still working on.
	Takeover *Takeover
	// Receipts is nil where the messages cannot be read again, as in a redrive.
	Receipts Receipts
}

// Receipts keeps an action's last receipt with the subscription's position, so that the action can tell when its target has lost writes.
type Receipts interface {
	// Receipt returns nil until one has been set in this generation.
	Receipt() *storev1.Receipt
	// SetReceipt must come after the write, and before its run ends.
	SetReceipt(*storev1.Receipt)
	// Rewind has the partition read again, but for the kept offsets. No more runs start until then. The receipt may be nil.
	Rewind(kept progress.Ranges, receipt *storev1.Receipt)
}

// Takeover is when a reading began, and where the log ended then.
type Takeover struct {
	Time time.Time
	End  int64
}

// Covers reports whether the last owner may have sent the message at offset, and has left less than patience ago. t may be nil.
func (t *Takeover) Covers(offset int64, patience time.Duration) bool {
	return t != nil && offset < t.End && time.Since(t.Time) < patience
}

// Position is where in its Origin the event stands. A redriven one stands at its dead letter, in a partition below 0.
func (e *Event) Position() (partition int32, offset int64) {
	return e.Series.Position(e.Partition, e.Offset)
}
