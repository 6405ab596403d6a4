//go:build integration

package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// expiredOffsets deletes the group, which leaves what expiry leaves without the minutes of waiting.
func (c *cluster) expiredOffsets(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.ProduceValues(t, r.name, "before the start")
	r.spec.StartFrom = millracev1.Subscription_LATEST.Enum()
	r.apply(t)
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(0, 5)...)
	r.expect(t, testenv.Numbers(0, 5)...)

	c.api.Disable(t, r.name)
	deleted, err := c.kafka.Admin.DeleteGroup(t.Context(), r.group())
	testenv.Must(t, "delete the group", errors.Join(err, deleted.Err))
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(5, 10)...)
	c.api.Enable(t, r.name)
	r.expect(t, testenv.Numbers(0, 10)...)
}

func (c *cluster) adoptedGroup(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(0, 10)...)
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: r.name, At: 6, LeaderEpoch: -1, Metadata: "an older consumer's"})
	testenv.Must(t, "commit as the older consumer", c.kafka.Admin.CommitAllOffsets(t.Context(), r.group(), offsets))

	r.spec.Enabled = nil
	r.apply(t)
	c.api.WaitStatus(t, r.name, "about to start at the group's offset", func(status *millracev1.SubscriptionStatus) bool {
		partitions := status.GetPartitions()
		return len(partitions) == 1 && partitions[0].GetOffset() == 6 && partitions[0].GetReason() != ""
	})
	c.api.Enable(t, r.name)
	r.expect(t, testenv.Numbers(6, 10)...)
}

// outsideMember covers both protocols, because the broker describes their groups through different calls.
func (c *cluster) outsideMember(t *testing.T) {
	for protocol, options := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(protocol+"-protocol", func(t *testing.T) {
			t.Parallel()
			r := c.route(t)
			c.kafka.CreateTopic(t, r.name, 1)
			c.kafka.ProduceValues(t, r.name, "0")
			waitBlocked := func() {
				c.api.WaitStatus(t, r.name, "blocked by the member", func(status *millracev1.SubscriptionStatus) bool {
					return status.GetState() == millracev1.SubscriptionStatus_BLOCKED && strings.Contains(status.GetReason(), "member")
				})
			}

			member := r.join(t, protocol, options)
			r.apply(t)
			waitBlocked()
			if got := r.target.Deliveries(); len(got) != 0 {
				t.Errorf("%d messages ran while the group had a member", len(got))
			}
			if result := r.test(t); result.GetFailedStep() != millracev1.Check_GROUP {
				t.Errorf("the test of the subscription says %v, want a failure at GROUP", result)
			}
			member.Close()
			r.expect(t, "0")

			member = r.join(t, protocol, options)
			c.kafka.ProduceValues(t, r.name, "1")
			waitBlocked()
			member.Close()
			c.kafka.ProduceValues(t, r.name, "2")
			r.drain(t)
			// What ran before the member was noticed could not be committed, and may run again.
			if got := slices.Compact(testenv.Bodies(r.target.Deliveries())); !slices.Equal(got, testenv.Numbers(0, 3)) {
				t.Errorf("the target received %q", got)
			}
		})
	}
}

// join adds a consumer that commits nothing to the subscription's group.
func (r *route) join(t *testing.T, protocol string, options []kgo.Opt) *kgo.Client {
	t.Helper()
	member := r.kafka.Client(t, append(options, kgo.ConsumerGroup(r.group()), kgo.ConsumeTopics(r.name), kgo.DisableAutoCommit())...)
	testenv.Eventually(t, "the consumer to join by the "+protocol+" protocol", func() error {
		groups, err := r.kafka.Admin.ListGroupsByType(t.Context(), []string{protocol}, "Stable")
		if _, listed := groups[r.group()]; err == nil && !listed {
			return errors.New("the group is not stable")
		}
		return err
	})
	return member
}

// stuckKey leaves thousands of gaps between done offsets, more than a commit's metadata can list.
// It has a cluster of its own, since it kills the worker.
func (c *cluster) stuckKey(t *testing.T) {
	const finishing, stuck = 100_000, "stuck"
	r := startCluster(t, c.kafka, 1).route(t)
	c.kafka.CreateTopic(t, r.name, 2)
	random := rand.New(rand.NewPCG(1, 1))
	var records []*kgo.Record
	for n := range finishing {
		if n == 0 || random.IntN(16) == 0 {
			records = append(records, kgo.KeyStringRecord(stuck, ""))
		}
		records = append(records, kgo.KeyStringRecord(strconv.Itoa(n%1000), ""))
	}
	c.kafka.Produce(t, r.name, records...)

	r.target.Answer(func(ctx context.Context, delivery testenv.Delivery) testenv.Reply {
		if delivery.Key == stuck {
			<-ctx.Done()
		}
		return testenv.Reply{}
	})
	r.spec.Ordering, r.spec.MaxInFlight = millracev1.Subscription_KEY.Enum(), new(int32(32))
	r.spec.Action.GetHttp().Timeout = durationpb.New(time.Hour)
	r.apply(t)
	// In steps, so that a slow machine has all the time it needs while it makes progress.
	for n := 1; n <= finishing+1; n += finishing / 10 {
		r.target.Wait(t, n)
	}

	c.kafka.Produce(t, r.name, &kgo.Record{Partition: 1, Value: []byte("beside")})
	testenv.Eventually(t, "commits to go on", func() error {
		commits, err := c.kafka.Commits(t.Context(), r.group(), r.name)
		if commits[0].At > 0 {
			t.Fatalf("the commit is at %d, past the stuck message", commits[0].At)
		}
		if size := len(commits[0].Metadata); err == nil && (size < 2048 || commits[1].At != 1) {
			return fmt.Errorf("the stuck partition has %d bytes of metadata, and the other is at %d", size, commits[1].At)
		}
		return err
	})

	r.workers[0].Kill(t)
	beforeKill := len(r.target.Deliveries())
	r.target.Answer(testenv.Always(http.StatusOK))
	r.workers[0].Start(t)
	r.target.Wait(t, len(records))
	r.drain(t)

	var stuckOffsets, wantOffsets []int64
	repeats := 0
	for _, delivery := range r.target.Deliveries()[beforeKill:] {
		if delivery.Key == stuck {
			stuckOffsets = append(stuckOffsets, delivery.Offset)
			continue
		}
		repeats++
		if delivery.Partition == 0 && delivery.Offset < 1000 {
			t.Fatalf("offset %d ran again, though the first ranges fit the commit", delivery.Offset)
		}
	}
	for _, record := range records {
		if string(record.Key) == stuck {
			wantOffsets = append(wantOffsets, record.Offset)
		}
	}
	if !slices.Equal(stuckOffsets, wantOffsets) {
		t.Errorf("after the kill %d messages of the stuck key ran, want all %d in order", len(stuckOffsets), len(wantOffsets))
	}
	t.Logf("%d of %d finished messages ran again", repeats, finishing)
}
