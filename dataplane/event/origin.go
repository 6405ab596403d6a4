package event

import "github.com/millrace-io/millrace/dataplane/progress"

// Origin is the reading of one partition that an event came from, for an action that keeps a position of its own.
type Origin struct {
	TopicID string
	// Generation rises with each reset.
	Generation uint64
	// Done returns the offsets that are done by now, from 0 up: acted on, filtered or given up.
	Done func() progress.Ranges
}

// Position is where in its Origin the event stands. A redriven one stands at its dead letter, in a partition below 0.
func (e *Event) Position() (partition int32, offset int64) {
	return e.Series.Position(e.Partition, e.Offset)
}
