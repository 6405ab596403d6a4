package consume

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const (
	maxKeyShown = 256
	// A run or an acknowledgement that takes less than slowAfter does not count as holding anything up.
	slowAfter = 2 * time.Second
)

// Detail is what a status should hold.
type Detail struct {
	// Contents lets in keys, and the errors that may quote a message.
	Contents bool
	// Blockers asks for more of them than the first.
	Blockers bool
}

// addUnfinished fills in the lag in seconds, the oldest message and the blockers. The lock is held.
func (s *shift) addUnfinished(status *v1.SubscriptionStatus, detail Detail, now schedule.Time) {
	first, most := map[int32]schedule.Head{}, 1
	if detail.Blockers {
		most = resource.MaxBlockers
	}
	var blockers []schedule.Head
	for head := range s.scheduler.Heads(s.runners.runs(), most, now) {
		if other, found := first[head.Partition]; !found || head.Offset < other.Offset {
			first[head.Partition] = head
		}
		usual := head.Wait == v1.UnfinishedMessage_RUN || head.Wait == v1.UnfinishedMessage_ACK || head.Wait == v1.UnfinishedMessage_DEAD_LETTER
		if head.Wait != v1.UnfinishedMessage_TURN && (!usual || head.Err() != nil || now-head.Since > slowAfter) {
			at, _ := slices.BinarySearchFunc(blockers, head, func(a, b schedule.Head) int {
				return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Offset, b.Offset))
			})
			blockers = slices.Insert(blockers, at, head)[:min(len(blockers)+1, most)]
		}
	}
	for _, head := range blockers {
		status.Blockers = append(status.Blockers, s.describe(head, detail.Contents))
	}

	for _, partition := range status.GetPartitions() {
		p := s.partitions[partition.GetPartition()]
		var oldest *v1.UnfinishedMessage
		if head, found := first[p.id]; found {
			oldest = s.describe(head, detail.Contents)
		} else if len(p.inbox) > 0 {
			oldest = p.describeUnscreened(detail.Contents)
		}
		if len(p.inbox) > 0 && p.screenTrouble.err != nil {
			status.Blockers = append(status.Blockers, p.describeUnscreened(detail.Contents))
		}
		partition.LagSeconds, partition.Generation = lagSeconds(partition, oldest), p.Generation
		status.Oldest = resource.Older(status.GetOldest(), oldest)
	}
}

func lagSeconds(partition *v1.PartitionStatus, oldest *v1.UnfinishedMessage) *wrapperspb.DoubleValue {
	switch {
	case partition.GetLag() == 0:
		return wrapperspb.Double(0)
	case oldest.GetTimestamp() == nil:
		return nil
	}
	return wrapperspb.Double(max(time.Since(oldest.GetTimestamp().AsTime()).Round(time.Millisecond).Seconds(), 0))
}

func unfinished(m *event.Message, wait v1.UnfinishedMessage_Wait, contents bool) *v1.UnfinishedMessage {
	u := &v1.UnfinishedMessage{Partition: m.Partition, Offset: m.Offset, WaitsFor: wait, Timestamp: m.Time()}
	if contents {
		u.Key = strings.ToValidUTF8(string(m.Key[:min(len(m.Key), maxKeyShown)]), "\uFFFD")
	}
	return u
}

// describe gives a redriven message the place that it had in the topic. Its id tells it apart.
func (s *shift) describe(head schedule.Head, contents bool) *v1.UnfinishedMessage {
	e := s.eventOf(head.Item)
	u := unfinished(e.Message, head.Wait, contents)
	u.Id, u.Since, u.Attempts = e.ID(), timestamppb.New(origin.Add(head.Since)), int32(head.Attempt()-1)
	u.Error = shown(head.Err(), contents)
	return u
}

// describeUnscreened is for the first message that the filter has not judged.
func (p *partition) describeUnscreened(contents bool) *v1.UnfinishedMessage {
	u := unfinished(&p.inbox[0], v1.UnfinishedMessage_TURN, contents)
	u.Id = p.series.ID(u.GetOffset())
	if t := p.screenTrouble; t.err != nil {
		u.WaitsFor, u.Since, u.Error = v1.UnfinishedMessage_REGISTRY, timestamppb.New(t.since), shown(t.err, contents)
	}
	return u
}

func shown(err error, contents bool) string {
	switch {
	case err == nil:
		return ""
	case !contents:
		return schedule.Withheld
	}
	return strings.ToValidUTF8(err.Error(), "\uFFFD")
}
