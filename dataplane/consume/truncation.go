package consume

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
)

// cut says that from an offset on, the log may no longer hold what was read. Where nothing says where the two part, that is its beginning.
type cut struct {
	offset int64
	why    string
}

// checkNewLeaders asks each new leader whether its log has all that was read from the last. After an unclean election it may not, and
// may have grown past the position again, so that a fetch would succeed and pass over messages. It returns the partitions not to read yet.
func (s *shift) checkNewLeaders(ctx context.Context, topic *kafka.Topic) (doubted map[int32]bool) {
	asked := map[int32]int32{}
	s.mu.Lock()
	for id, p := range s.partitions {
		if at := topic.Partitions[id]; at.Leader != "" && at.Epoch > max(p.epoch, p.read.Epoch) && p.read.Epoch != kafka.NoEpoch {
			asked[id] = p.read.Epoch
		}
	}
	s.mu.Unlock()
	if len(asked) == 0 {
		return nil
	}
	ends, err := s.Cluster.EpochEnds(ctx, topic, asked)
	if err != nil && ctx.Err() == nil {
		s.Log.Debug("a new leader has not said how far its log goes; asking again", "cause", err)
	}
	doubted = map[int32]bool{}
	for id, epoch := range asked {
		p := s.partitions[id]
		s.mu.Lock()
		read := p.read
		s.mu.Unlock()
		end, answered := ends[id]
		if !answered || read.Epoch != epoch {
			doubted[id] = true
		} else if end.Offset >= 0 && end.Offset < read.Offset {
			doubted[id] = true
			s.cutAt(ctx, topic, p, read, end)
		}
	}
	return doubted
}

func (s *shift) cutAt(ctx context.Context, topic *kafka.Topic, p *partition, read, end kafka.EpochOffset) {
	lost := fmt.Sprintf("the new leader of partition %d has lost offsets %d to %d", p.id, end.Offset, read.Offset-1)
	found := &cut{end.Offset, lost + ", so what takes their place is read"}
	// The leader never knew the epoch, and its end of an earlier one need not be where the logs part.
	if end.Epoch != read.Epoch {
		oldest, err := s.Cluster.Offsets(ctx, topic, []int32{p.id}, kafka.Oldest)
		if err != nil {
			return // The next round finds the same.
		}
		found = &cut{oldest[p.id], lost + " and perhaps earlier ones, so it is read from the beginning"}
	}
	s.mu.Lock()
	p.cut = found
	s.mu.Unlock()
	s.end(errTruncated)
}

// restart starts a new generation if the log was cut, so that what takes the lost messages' offsets does not get their ids too.
func (p *partition) restart() {
	if p.cut != nil {
		offset := min(p.cut.offset, p.Floor())
		p.moveOn(offset, p.cut.why)
		p.Position, p.next, p.uncommitted = progress.At(p.Identity, p.Generation+1, offset), offset, true
	}
}
