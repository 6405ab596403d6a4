package core

import (
	"slices"

	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// Positions are records to write, to Kafka or to etcd.
type Positions map[TopicPartition]*storev1.Position

// Uncommitted lists the partitions that have moved since their last commit.
func (c *Core) Uncommitted() (names []TopicPartition) {
	for _, p := range c.partitions {
		if p.uncommitted {
			names = append(names, p.name)
		}
	}
	return names
}

// StartCommit returns what to commit for the partitions. They count as committed unless CommitFailed follows.
func (c *Core) StartCommit(names []TopicPartition) Positions {
	positions := Positions{}
	for _, name := range names {
		p := c.byName[name]
		p.uncommitted = false
		positions[name] = p.Record()
		positions[name].CallsOpen = !p.callsClosed
	}
	return positions
}

// CommitFailed asks for the commit again.
func (c *Core) CommitFailed(positions Positions) {
	for name := range positions {
		c.byName[name].uncommitted = true
	}
	c.effects.Commit = true
}

// CloseCalls has the last commit tell the next owner that no target is still working on a call. It leaves out the
// partitions for which a call of an earlier owner may still be open, at or after the offset that isOpen is given.
func (c *Core) CloseCalls(isOpen func(name TopicPartition, from int64) bool) {
	for _, p := range c.partitions {
		if !isOpen(p.name, p.Floor()) {
			p.callsClosed = true
			p.uncommitted = true
		}
	}
}

// SaveKind says which partitions a save to etcd takes.
type SaveKind uint8

const (
	// SaveUrgent takes those with a new generation or a new notice.
	SaveUrgent SaveKind = iota
	// SaveMoved also takes those that have moved since their last save.
	SaveMoved
	// SaveLast is for the next owner. Under manual acknowledgement it takes all, for a delivery moves no position.
	SaveLast
)

// StartSave returns the copies to write to etcd. They count as saved unless SaveFailed follows.
func (c *Core) StartSave(kind SaveKind) Positions {
	positions := Positions{}
	for _, p := range c.partitions {
		if p.urgent || kind >= SaveMoved && p.unsaved || kind == SaveLast && c.config.Settings.ManualAck {
			positions[p.name] = p.fullRecord()
			p.unsaved = false
			p.urgent = false
		}
	}
	return positions
}

// SaveFailed has the next save of any kind take the partitions again.
func (c *Core) SaveFailed(positions Positions) {
	for name := range positions {
		c.byName[name].urgent = true
	}
}

// fullRecord holds all that a commit leaves out.
func (p *partition) fullRecord() *storev1.Position {
	var delivered progress.Ranges
	if p.truncation == nil {
		for _, offset := range p.queue.Unacked() {
			delivered.Add(offset, offset+1)
		}
	}
	// These are an earlier owner's deliveries, whose messages have not come this far yet.
	for _, r := range p.Delivered {
		delivered.Add(max(r.From, p.unscheduled()), r.To)
	}
	record := p.Record()
	record.Delivered = delivered.Lengths(p.Floor())
	record.Notices = slices.Clone(p.notices)
	if p.truncation == nil && p.read.Epoch != kafka.NoEpoch {
		record.LeaderEpoch = new(p.read.Epoch)
		record.ReadOffset = p.read.Offset
	}
	return record
}
