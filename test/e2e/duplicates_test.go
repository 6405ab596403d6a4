package e2e_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const duplicateText = "A topic with the same configuration already exists in this environment."

func (r *rig) create(client *testenv.Client, id, connection string) error {
	sub := proto.CloneOf(r.sub)
	sub.Connection = connection
	_, err := client.CreateSubscription(r.t.Context(), &v1.CreateSubscriptionRequest{Parent: testenv.Dev, SubscriptionId: id, Subscription: sub})
	return err
}

func TestOfConcurrentDuplicatesAtTwoReplicasOneWins(t *testing.T) {
	r := cluster(t, 1)
	replicas := []*testenv.Client{r.Client, testenv.StartControlPlane(t, r.etcd.URLs()).Client(t)}
	for round := range 10 {
		r.sub.GroupId = fmt.Sprint("g", round)
		var created atomic.Int32
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() {
				if s := status.Convert(r.create(replicas[i%2], fmt.Sprint("s", round, "-", i), "main")); s.Code() == codes.OK {
					created.Add(1)
				} else if s.Code() != codes.AlreadyExists || s.Message() != duplicateText {
					t.Errorf("got %v", s)
				}
			})
		}
		if wg.Wait(); created.Load() != 1 {
			t.Fatalf("%d were created", created.Load())
		}
	}
}

func TestADuplicateIsFoundThroughAnyConnection(t *testing.T) {
	r := cluster(t, 1)
	r.Define(t, testenv.Connection("detour", testenv.StartProxy(t, r.kafka.Addrs[0]).Addr))
	r.sub.GroupId = "shared"
	testenv.Must(t, "creating the first", r.create(r.Client, "elder", "main"))
	// With no worker, nothing can tell that the two lead to one cluster. The worker then does.
	testenv.Must(t, "creating the second", r.create(r.Client, "s", "detour"))
	r.worker()
	r.waitReason(v1.SubscriptionStatus_BLOCKED, `subscription "elder" of environment "dev" reads the same topic`)
	r.Disable(t, "s")
	_, err := r.DeleteSubscription(t.Context(), &v1.DeleteSubscriptionRequest{Name: testenv.SubscriptionName("s")})
	testenv.Must(t, "deleting the second", err)

	testenv.ExpectError(t, r.create(r.Client, "s", "detour"), codes.AlreadyExists, duplicateText)
	forward := r.sub.GetAction()
	r.sub.Action = &v1.Action{Kind: &v1.Action_Publish{Publish: &v1.PublishAction{Topic: "other"}}}
	testenv.ExpectError(t, r.create(r.Client, "s", "detour"), codes.AlreadyExists, "would overwrite each other's position, even with different actions")
	r.sub.Action = forward
	r.produce("for each")
	r.sub.GroupId = ""
	testenv.Must(t, "creating one with its own group", r.create(r.Client, "s", "detour"))
	if got := r.target.Wait(t, 2); got[0].ID == got[1].ID {
		t.Errorf("two subscriptions share the id %s", got[0].ID)
	}
}

func TestTwoEnvironmentsCannotBothRunOneGroup(t *testing.T) {
	r := standalone(t, 1)
	r.sub.GroupId = "shared"
	r.define()
	r.sub.Enabled = nil
	_, err := r.Apply(t.Context(), &v1.ApplyRequest{Parent: "environments/prod", Resources: []*v1.Resource{
		{Id: "prod", Kind: &v1.Resource_Environment{Environment: new(v1.Environment)}},
		testenv.Connection("main", r.kafka.Addrs...), testenv.Subscription("s", r.sub),
	}})
	testenv.Must(t, "applying a disabled twin", err)
	enable := &v1.EnableSubscriptionRequest{Name: "environments/prod/subscriptions/s"}
	_, err = r.EnableSubscription(t.Context(), enable)
	testenv.ExpectError(t, err, codes.AlreadyExists, `"s" of environment "dev"`)
	r.Disable(t, "s")
	_, err = r.EnableSubscription(t.Context(), enable)
	testenv.Must(t, "enabling the twin", err)
}

func TestAClusterThatDoesNotAnswerStopsAResetsCommitButNoReading(t *testing.T) {
	r := standalone(t, 1)
	r.sub.GroupId = "shared"
	otherCluster := testenv.StartEmbeddedKafka(t, kfake.ClusterID("other"))
	otherCluster.CreateTopic(t, topic, 1)
	pointProdAt := func(brokers ...string) {
		_, err := r.Apply(t.Context(), &v1.ApplyRequest{Parent: "environments/prod", Resources: []*v1.Resource{
			{Id: "prod", Kind: &v1.Resource_Environment{Environment: new(v1.Environment)}},
			testenv.Connection("main", brokers...), testenv.Subscription("s", r.sub),
		}})
		testenv.Must(t, "applying the twin in prod", err)
	}
	resetDev := func() (pending string) {
		response, err := r.ResetSubscription(t.Context(), &v1.ResetSubscriptionRequest{
			Name: testenv.SubscriptionName("s"), To: v1.ResetSubscriptionRequest_EARLIEST,
		})
		testenv.Must(t, "resetting", err)
		return response.GetPending()
	}
	const withheld = `subscription "s" of environment "prod" reads this topic`

	pointProdAt(otherCluster.Addrs...)
	r.define()
	r.Disable(t, "s")
	if pending := resetDev(); pending != "" {
		t.Errorf("with prod on another cluster, the reset waits: %s", pending)
	}

	pointProdAt(testenv.StartProxy(t, r.kafka.Addrs[0]).Addr)
	testenv.ExpectParts(t, resetDev(), withheld)

	unreachable := testenv.StartProxy(t, otherCluster.Addrs[0])
	unreachable.Refuse()
	pointProdAt(unreachable.Addr)
	testenv.ExpectParts(t, resetDev(), withheld)
	r.Enable(t, "s")
	r.produce("read in spite of prod")
	r.target.Wait(t, 1)
}
