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
