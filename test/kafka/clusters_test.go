//go:build integration

package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// TestMirrored moves a subscription to a cluster that MirrorMaker 2 has filled, and back.
func TestMirrored(t *testing.T) {
	t.Parallel()
	first, second := testenv.StartApacheKafka(t, testenv.KafkaOptions{}), testenv.StartApacheKafka(t, testenv.KafkaOptions{})
	c := startCluster(t, first, 1)
	r := c.route(t)
	r.name, r.spec.Topic = "orders", "orders"
	first.CreateTopic(t, r.name, 1)
	r.apply(t)
	first.ProduceValues(t, r.name, testenv.Numbers(0, 100)...)
	r.expect(t, testenv.Numbers(0, 100)...)

	mirrorMaker := testenv.StartMirrorMaker(t, first, second, r.name)
	testenv.Eventually(t, "the commit to be mirrored with its metadata", func() error {
		commits, err := second.Commits(t.Context(), r.group(), r.name)
		if err != nil || commits[0].At != 100 || !strings.HasPrefix(commits[0].Metadata, "millrace:") {
			return fmt.Errorf("it is %+v, with the error %w", commits, err)
		}
		return nil
	})
	mirrorMaker.Kill(t)
	second.ProduceValues(t, r.name, testenv.Numbers(100, 110)...)

	// A new subscription with that group id would take over too.
	c.api.Define(t, testenv.Connection("second", second.Addrs...), testenv.Subscription("new", &millracev1.Subscription{
		Connection: "second", Topic: r.name, GroupId: r.group(), Action: r.spec.GetAction(),
	}))
	if p := c.api.Status(t, "new").GetPartitions()[0]; p.GetOffset() != 100 {
		t.Errorf("a new subscription would start at %v", p)
	}
	_, err := c.api.DeleteSubscription(t.Context(), &millracev1.DeleteSubscriptionRequest{Name: testenv.SubscriptionName("new")})
	testenv.Must(t, "delete it", err)

	c.kafka = second
	c.api.Define(t, testenv.Connection(connection, second.Addrs...))
	r.expect(t, testenv.Numbers(0, 110)...)
	r.waitNotice(t, "took over the offsets")

	c.kafka = first
	c.api.Define(t, testenv.Connection(connection, first.Addrs...))
	first.ProduceValues(t, r.name, "back")
	r.expect(t, slices.Concat(testenv.Numbers(0, 110), []string{"back"})...)
}

// lateStart enables a subscription while its broker cannot be reached.
func (c *cluster) lateStart(t *testing.T) {
	r, proxy := c.route(t), testenv.StartProxy(t, c.kafka.Addrs[0])
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.ProduceValues(t, r.name, "before")
	proxy.Refuse()
	c.api.Define(t, testenv.Connection(r.name, proxy.Addr))
	r.spec.Connection, r.spec.StartFrom = r.name, nil
	r.apply(t)
	c.kafka.ProduceValues(t, r.name, "after")
	proxy.Restore(t)
	r.expect(t, "after")
	r.waitNotice(t, "when it was enabled")
}
