package core

import "github.com/millrace-io/millrace/dataplane/deadletter"

// Effects are what the driver has to do after an event. None of them may block.
type Effects struct {
	// Freed gives bytes back to the fetch budget.
	Freed []Freed
	// Cancel lists the runs to cut short. Each must still be reported as ended.
	Cancel []*Run
	// Settled is the progress of a redrive, for the ledger of dead letters.
	Settled []deadletter.Settlement
	// Moved is for the traces.
	Moved []Move
	// Commit means that a position or a notice waits to be written. Filter means that messages wait for the filter.
	Commit, Filter bool
	// StopFetching comes once, when draining begins.
	StopFetching bool
}

// Freed is the size of some messages that the Core no longer holds.
type Freed struct {
	TopicPartition
	Bytes int
}

// Move says why a partition goes on from another offset than where it was left.
type Move struct {
	TopicPartition
	Offset int64
	Why    string
}

// TakeEffects returns all effects since the last call. They are valid until the next event.
func (c *Core) TakeEffects() Effects {
	taken := c.effects
	// Every run frees bytes, so that list is used again.
	c.effects = Effects{Freed: taken.Freed[:0]}
	return taken
}

func (c *Core) free(p *partition, bytes int) {
	freed := c.effects.Freed
	if last := len(freed) - 1; last >= 0 && freed[last].TopicPartition == p.name {
		freed[last].Bytes += bytes
	} else if bytes > 0 {
		c.effects.Freed = append(c.effects.Freed, Freed{p.name, bytes})
	}
}
