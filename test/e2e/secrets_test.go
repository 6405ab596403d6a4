package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestASecretReachesOnlyItsTarget(t *testing.T) {
	r := cluster(t, 1)
	worker := r.worker()
	r.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		switch token := d.Header.Get("Authorization"); {
		case token != "Bearer hunter2-new":
			return testenv.Reply{Status: 401, Body: "refused: " + token}
		case d.Offset == 0:
			return testenv.Reply{Status: 422, Body: "bad message from " + token}
		}
		return testenv.Reply{}
	})
	seen := r.expectREST("POST", "/secrets?secretId=token", `{"value":"hunter2-old"}`, 200)
	seen += r.expectREST("POST", "/secrets?secretId=other", `{"value":["hunter2"]}`, 400)
	r.sub.GetAction().GetHttp().Headers = map[string]string{"Authorization": "Bearer ${secret.token}"}
	r.define()
	r.produce("bad", "good")
	seen += r.waitReason(v1.SubscriptionStatus_BLOCKED, "refused: Bearer [secret]").String()

	seen += r.expectREST("PATCH", "/secrets/token", `{"value":"hunter2-new"}`, 200)
	seen += r.expectREST("PATCH", "/connections/main?newSecrets%5Bpw%5D=hunter2", `{"description":"x"}`, 400, "would stand in the URL")
	seen += r.expectREST("PATCH", "/secrets/token", `{"description":"keeps its value"}`, 200)
	r.settle()
	seen += r.expectREST("GET", "/secrets", "", 200, "keeps its value")
	seen += r.expectREST("DELETE", "/secrets/token", "", 400, `is used by subscription \"s\"`)
	stored, err := r.etcd.Client(t).Get(t.Context(), "", clientv3.WithFromKey())
	testenv.Must(t, "reading etcd", err)
	for _, kv := range stored.Kvs {
		seen += string(kv.Value)
	}
	seen += fmt.Sprintf("%s", r.kafka.WaitRecords(t, deadLetter, 1)[0].Headers) + worker.Log(t) + r.server.Log(t)
	if at := strings.Index(seen, "hunter2"); at >= 0 {
		t.Errorf("the secret shows in %q", seen[max(at-100, 0):at+10])
	}
}
