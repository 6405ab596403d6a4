package console

import (
	"context"
	"net/http"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestAControlPlaneApartFromItsWorker(t *testing.T) {
	t.Parallel()
	kafka, etcd, target := testenv.StartEmbeddedKafka(t), testenv.StartEtcd(t, 1), testenv.StartTarget(t)
	plane := testenv.StartControlPlane(t, etcd.URLs())
	admin, user := plane.Client(t), signedInVisitor(t, plane, testenv.AdminToken)
	kafka.CreateTopic(t, "payments", 1)
	admin.Define(t, testenv.Connection("main", kafka.Addrs...), testenv.Subscription("cases", testenv.Forward("main", "payments", target.URL)))

	user.get("/env/dev/workers").is(http.StatusOK, "No worker is running")
	user.get("/env/dev").is(http.StatusOK, "Pending", "<dt>Lag</dt><dd>–</dd>", "<dt>Succeeded</dt><dd>–</dd>")
	user.get("/env/dev/subscriptions/cases").is(http.StatusOK, "Pending")
	user.get("/env/dev/subscriptions/cases/dead-letters").is(http.StatusServiceUnavailable, "millrace dataplane")

	worker := testenv.StartWorker(t, etcd.URLs(), "--slots", "7")
	admin.WaitCaughtUp(t, "cases")
	user.get("/env/dev/workers").is(http.StatusOK, `<progress value="0" max="7"`)

	finish := make(chan struct{})
	defer close(finish)
	target.Answer(func(context.Context, testenv.Delivery) testenv.Reply {
		<-finish
		return testenv.Reply{Status: http.StatusOK}
	})
	user.post("/env/dev/publish", "connection", "main", "topic", "payments", "body", "1").is(http.StatusOK, "offset 0")
	target.Wait(t, 1)
	user.get("/env/dev/workers").is(http.StatusOK, `<progress value="1" max="7"`)

	// What is not known is not shown as zero.
	user.get("/env/dev/subscriptions/cases").is(http.StatusOK, "<dt>Filtered</dt><dd>0")
	worker.Kill(t)
	user.get("/env/dev/subscriptions/cases").is(http.StatusOK, "<dt>Filtered</dt><dd>–")
	user.get("/env/dev/workers").is(http.StatusOK).lacks(`<progress value="0" max="7"`, "<dd>0 <small>of 7")
}
