package consume

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/schedule"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// Status reports the group's state, reason, partitions and notices. Without contents, it leaves out the errors that may quote a message.
func (g *Group) Status(contents bool) *v1.SubscriptionStatus {
	return g.Report(Detail{Contents: contents})
}

// Reading reports whether the group knows its partitions' positions.
func (g *Group) Reading() bool {
	s, _ := g.current()
	return s != nil
}

// Report is Status in more or less detail.
func (g *Group) Report(detail Detail) *v1.SubscriptionStatus {
	status, contents := g.state(detail), detail.Contents
	status.DeadLetters = g.DeadLetters(contents)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handler != nil && g.handler.LastFailure() != nil {
		failure := g.handler.LastFailure()
		text := failure.Err.Error()
		if !contents {
			text = "the error handler failed: " + schedule.Withheld
		}
		status.Notices = append(status.Notices, &v1.Notice{Time: timestamppb.New(failure.Time), Text: text})
	}
	return status
}

func (g *Group) state(detail Detail) *v1.SubscriptionStatus {
	s, t := g.current()
	switch {
	case s != nil:
		return s.status(detail)
	case errors.Is(t.err, kafka.ErrNoTopic):
		return &v1.SubscriptionStatus{
			State:  v1.SubscriptionStatus_PENDING,
			Reason: fmt.Sprintf("%v; it will be read from the beginning once it is created", t.err),
		}
	case t.blocking() != "":
		return &v1.SubscriptionStatus{State: v1.SubscriptionStatus_BLOCKED, Reason: t.blocking()}
	case t.err != nil:
		return &v1.SubscriptionStatus{State: v1.SubscriptionStatus_PENDING, Reason: "starting: " + t.err.Error()}
	default:
		return &v1.SubscriptionStatus{State: v1.SubscriptionStatus_PENDING, Reason: resource.ReasonStarting}
	}
}

// blocking returns the error's text once it is clear that it will not pass in a moment.
func (t trouble) blocking() string {
	_, lasting := errors.AsType[definitionError](t.err)
	lasting = lasting || kafka.IsRefused(t.err) || errors.Is(t.err, kafka.ErrGroupInUse)
	if t.err == nil || !lasting && time.Since(t.since) < troubleGrace {
		return ""
	}
	return t.err.Error()
}

// addNotice tells of a trouble that has lasted, but holds nothing up.
func (t trouble) addNotice(status *v1.SubscriptionStatus, what string) {
	if cause := t.blocking(); cause != "" {
		status.Notices = append(status.Notices, &v1.Notice{Time: timestamppb.New(t.since), Text: what + ": " + cause})
	}
}

func (s *shift) status(detail Detail) *v1.SubscriptionStatus {
	contents := detail.Contents
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &v1.SubscriptionStatus{State: v1.SubscriptionStatus_RUNNING, Filter: s.Subscription.filterStatus()}
	now, holdups, slow := clock(), s.scheduler.Holdups(contents), ""
	if s.askingSince != 0 && now-s.askingSince > troubleGrace {
		slow = "all of the worker's slots that it may use are taken: raise --slots or relativeWeight, or add a worker"
	}
	for _, id := range slices.Sorted(maps.Keys(s.partitions)) {
		p := s.partitions[id]
		screening := p.screenTrouble.blocking()
		if screening != "" && !contents {
			screening = "messages cannot be decoded for now: " + schedule.Withheld
		}
		partition := &v1.PartitionStatus{
			Partition: id, Group: int32(s.Claim.Group.Index), Owner: s.Claim.Worker,
			Offset: p.Floor(), EndOffset: p.end, Lag: max(p.end-p.Floor(), 0), Filtered: p.filtered,
			State:  v1.SubscriptionStatus_BLOCKED,
			Reason: cmp.Or(p.trouble.blocking(), screening, s.commitTrouble.blocking()),
		}
		holdup := holdups[id]
		if holdup.Blocked {
			partition.Reason = cmp.Or(partition.GetReason(), holdup.Reason)
		}
		if partition.Reason = cmp.Or(partition.GetReason(), s.scheduler.Blocked(now, p.reader != nil && p.reader.Full(), contents)); partition.GetReason() == "" {
			partition.State, partition.Reason = v1.SubscriptionStatus_RUNNING, cmp.Or(holdup.Reason, slow, p.behindTransaction())
		}
		if partition.GetState() > status.GetState() || status.GetReason() == "" && partition.GetReason() != "" {
			status.State, status.Reason = partition.GetState(), partition.GetReason()
		}
		status.Partitions = append(status.Partitions, partition)
		status.Notices = append(status.Notices, p.notices...)
	}
	s.addUnfinished(status, detail, now)
	s.saveTrouble.addNotice(status, "the position cannot be saved in etcd, so a crash may repeat more messages")
	s.verifyTrouble.addNotice(status, "cannot check that the database still has all rows")
	if s.weakness != "" {
		status.Notices = append(status.Notices, &v1.Notice{Text: s.weakness})
	}
	return status
}

// behindTransaction explains a partition that shows no lag, and yet delivers nothing of what is written to it.
func (p *partition) behindTransaction() string {
	if p.reader == nil {
		return ""
	}
	open := p.reader.OpenTransaction()
	if open == nil || open.Offset != p.Floor() || time.Since(open.Since) < slowAfter {
		return ""
	}
	return fmt.Sprintf("a producer's transaction is open at offset %d of partition %d, and nothing from there on can be read until it ends", open.Offset, p.id)
}
