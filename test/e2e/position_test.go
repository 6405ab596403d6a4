package e2e_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (r *rig) commitOutside(group string, offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	testenv.Must(r.t, "committing", r.kafka.Admin.CommitAllOffsets(r.t.Context(), group, offsets))
}

func TestLatestMissesNothingAfterEnableAndDisablingKeepsThePosition(t *testing.T) {
	r := standalone(t, 1)
	r.sub.StartFrom, r.sub.Enabled = nil, nil
	r.define()
	r.produce("before")
	r.Enable(t, "s")
	r.produce("a")
	r.expectBodies("a")

	r.Disable(t, "s")
	r.produce("b", "c")
	r.define()
	if status := r.Status(t, "s"); status.GetState() != v1.SubscriptionStatus_DISABLED || status.GetLag().GetValue() != 2 {
		t.Errorf("the status is %v", status)
	}
	r.server.Kill(t)
	r.server.Start(t)
	r.Enable(t, "s")
	r.expectBodies("a", "b", "c")
}

func TestAMistypedGroupIsSeenBeforeEnabling(t *testing.T) {
	r := standalone(t, 1)
	r.produce("old", "a", "b")
	r.commitOutside("fraud", 1)
	r.sub.StartFrom, r.sub.Enabled = nil, nil
	for _, c := range []struct {
		group, why string
		offset     int64
	}{{"fruad", `group "fruad" has no commit, and startFrom is LATEST`, 3}, {"fraud", `takes over the offset that group "fraud"`, 1}} {
		r.sub.GroupId = c.group
		r.define()
		if p := r.Status(t, "s").GetPartitions()[0]; p.GetOffset() != c.offset || !strings.Contains(p.GetReason(), c.why) {
			t.Errorf("with %s the preview is %v", c.group, p)
		}
	}
	r.Enable(t, "s")
	if got := r.target.Wait(t, 2); got[0].Offset != 1 {
		t.Errorf("it started at offset %d", got[0].Offset)
	}
}

func TestAnOutsideCommitWhileRunningIsAReset(t *testing.T) {
	r := standalone(t, 1)
	r.define()
	r.produce("a", "b")
	r.settle()
	r.commitOutside(group, 1)
	if got := r.target.Wait(t, 3); got[2].Offset != 1 || got[2].ID == got[1].ID {
		t.Errorf("after the reset came offset %d, with the id %s", got[2].Offset, got[2].ID)
	}
	r.WaitStatus(t, "s", "a notice", func(s *v1.SubscriptionStatus) bool {
		return len(s.GetNotices()) == 1 && strings.Contains(s.GetNotices()[0].GetText(), "reset to offset 1")
	})
}

func TestATopicThatComesLaterIsReadFromItsBeginning(t *testing.T) {
	r := standalone(t, 1)
	r.sub.Topic, r.sub.StartFrom = "later", nil
	r.define()
	r.waitReason(v1.SubscriptionStatus_PENDING, `topic "later" does not exist`)
	r.kafka.CreateTopic(t, "later", 1)
	r.kafka.ProduceValues(t, "later", "first")
	if got := r.target.Wait(t, 1); got[0].Offset != 0 {
		t.Errorf("it started at offset %d", got[0].Offset)
	}
}

func TestALogThatLostItsEndIsReadFromItsBeginning(t *testing.T) {
	r := standalone(t, 1)
	r.produce("a")
	r.commitOutside(group, 50)
	r.define()
	r.target.Wait(t, 1)
	r.expectBodies("a")
	r.WaitStatus(t, "s", "a notice", func(s *v1.SubscriptionStatus) bool {
		return len(s.GetNotices()) == 1 && strings.Contains(s.GetNotices()[0].GetText(), "ends before offset 50")
	})
}
