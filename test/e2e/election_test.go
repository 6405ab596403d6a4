package e2e_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestWhatTakesThePlaceOfLostWritesIsRead(t *testing.T) { loseWrites(t, false) }

func TestWritesLostWhileItWasDisabledAreNoticed(t *testing.T) { loseWrites(t, true) }

func loseWrites(t *testing.T, whileDisabled bool) {
	r := standalone(t, 1)
	elect := func() { testenv.Must(t, "start a new epoch", r.kafka.Fake.MoveTopicPartition(topic, 0, 0)) }
	r.define()
	r.produce("a", "b")
	r.expectBodies("a", "b")
	elect()
	r.produce("c")
	r.expectBodies("a", "b", "c")
	if whileDisabled {
		r.Disable(t, "s")
	}

	// The embedded broker loses nothing, so it only says that the epoch ended before "c".
	r.kafka.Fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked := request.(*kmsg.OffsetForLeaderEpochRequest).Topics[0].Partitions[0]
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{
			{LeaderEpoch: asked.LeaderEpoch, EndOffset: 2},
		}}}
		return response, nil, true
	})
	elect()
	r.produce("d")
	r.Enable(t, "s")
	r.expectBodies("a", "b", "c", "c", "d")
	r.WaitStatus(t, "s", "a notice", func(s *v1.SubscriptionStatus) bool {
		return len(s.GetNotices()) == 1 && strings.Contains(s.GetNotices()[0].GetText(), "has lost offsets 2 to 2")
	})
}

func TestAnEpochWithNoWritesDoesNotMakeItReadFromTheBeginning(t *testing.T) {
	r := standalone(t, 1)
	elect := func() { testenv.Must(t, "start a new epoch", r.kafka.Fake.MoveTopicPartition(topic, 0, 0)) }
	r.produce("a", "b", "c")
	elect()
	r.define()
	r.expectBodies("a", "b", "c")
	r.Disable(t, "s")

	// A replica that stopped in the first epoch, before "c", answers the same whichever it is asked for.
	r.kafka.Fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{
			{LeaderEpoch: 0, EndOffset: 2},
		}}}
		return response, nil, true
	})
	elect()
	r.Enable(t, "s")
	r.target.Wait(t, 4) // The lag is zero from the start.
	r.expectBodies("a", "b", "c", "c")
}
