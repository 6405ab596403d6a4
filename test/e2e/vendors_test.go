package e2e_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// vendorSecrets are the variables that the vendors' examples read.
var vendorSecrets = []string{"BIZAGI_CLIENT_SECRET=b-secret", "SERVICENOW_PASSWORD=s-secret", "WINDMILL_TOKEN=w-secret", "CAMUNDA_CLIENT_SECRET=c-secret"}

// vendor is the request that a product's documentation describes, and its answer.
type vendor struct {
	example, subscription string
	// grant is the token request as path, Authorization and form, or empty.
	grant string
	// request is the method, the target, Authorization and Content-Type. In body, EVENT stands for the event's id.
	request, body string
	status        int
	answer        string
}

// standIn accepts only that request. Its first token has expired by the time it is used.
func (v vendor) standIn(t *testing.T, accepted *atomic.Int32) http.HandlerFunc {
	var tokens atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		authorization := r.Header.Get("Authorization")
		w.Header().Set("Content-Type", "application/json")
		switch request := strings.Join([]string{r.Method, r.RequestURI, authorization, r.Header.Get("Content-Type")}, " "); {
		case r.Method == http.MethodPost && r.RequestURI+" "+authorization+" "+string(body) == v.grant:
			fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"bearer","expires_in":120}`, tokens.Add(1))
		case authorization == "Bearer token-1":
			w.WriteHeader(http.StatusForbidden)
		case request == v.request && string(body) == strings.Replace(v.body, "EVENT", r.Header.Get("Idempotency-Key"), 1):
			accepted.Add(1)
			w.WriteHeader(v.status)
			fmt.Fprint(w, v.answer)
		default:
			// It is let through, so that the test ends at once.
			t.Errorf("%s got %s with %s", v.example, request, body)
		}
	}
}

func (r *rig) applyText(dir, manifest string, env ...string) testenv.Result {
	file := filepath.Join(dir, "manifest.yaml")
	testenv.Must(r.t, "writing", os.WriteFile(file, []byte(manifest), 0o600))
	command := r.server.Command("apply", "-f", file)
	command.Env = append(command.Env, env...)
	return command.Run(r.t)
}

func TestTheVendorExamples(t *testing.T) {
	r := standalone(t, 1)
	const customer, amount = `"5\" disk \\ <b> a/b?c#d"`, `12000.1000000000000000055`
	const payment = `{"data":{"status":"suspicious","customer":` + customer + `,"amount":` + amount + `}}`
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	vendors := []vendor{{
		example: "bizagi", subscription: "bizagi-cases",
		grant:   "/oauth2/server/token " + basic("millrace:b-secret") + " grant_type=client_credentials&scope=api",
		request: "POST /odata/data/processes(0f6a2c1e-5b7d-4e39-9a41-3c8d2e7b6f10)/start Bearer token-2 application/json",
		body: `{"startParameters":[{"value":"EVENT","xpath":"FraudCase.EventId"},{"value":` + customer + `,"xpath":"FraudCase.Customer"},` +
			`{"value":` + amount + `,"xpath":"FraudCase.Amount"}]}`,
		status: http.StatusOK, answer: `{"value":101}`,
	}, {
		example: "servicenow", subscription: "servicenow-incidents",
		request: "POST /api/now/table/incident?sysparm_fields=sys_id%2Cnumber " + basic("millrace:s-secret") + " application/json",
		body:    `{"correlation_id":"EVENT","description":` + strconv.Quote(payment) + `,"short_description":"Suspicious payment by ` + customer[1:] + `,"urgency":"1"}`,
		status:  http.StatusCreated, answer: `{"result":{"sys_id":"1","number":"INC1"}}`,
	}, {
		example: "windmill", subscription: "windmill-jobs",
		request: "POST /api/w/finance/jobs/run/p/f/fraud/review_payment Bearer w-secret application/json",
		body:    `{"amount":` + amount + `,"customer":` + customer + `,"event_id":"EVENT"}`,
		status:  http.StatusCreated, answer: "0195c5a2-7d3e-4b1f-8a60-2f4e9d1c7b35",
	}, {
		example: "camunda", subscription: "camunda-instances",
		grant:   "/oauth/token  audience=zeebe.camunda.io&client_id=millrace&client_secret=c-secret&grant_type=client_credentials",
		request: "POST /v2/process-instances Bearer token-2 application/json",
		body:    `{"processDefinitionId":"fraud-review","variables":{"amount":` + amount + `,"customer":` + customer + `,"eventId":"EVENT"}}`,
		status:  http.StatusOK, answer: `{"processInstanceKey":"1"}`,
	}}
	accepted := make([]atomic.Int32, len(vendors))
	for i, v := range vendors {
		server := httptest.NewServer(v.standIn(t, &accepted[i]))
		t.Cleanup(server.Close)
		text, err := os.ReadFile("../../examples/" + v.example + ".yaml")
		testenv.Must(t, "reading the example", err)
		manifest := regexp.MustCompile(`https://[^/\s]+`).ReplaceAllString(string(text), server.URL) + "enabled: true\n"
		testenv.ExpectResult(t, r.applyText(t.TempDir(), manifest, vendorSecrets...), 0, v.subscription)
	}
	r.produce(`{"data":{"status":"fine"}}`, payment)
	for i, v := range vendors {
		if r.kafka.WaitCommitted(t, "millrace.dev."+v.subscription, topic); accepted[i].Load() != 1 {
			t.Errorf("%s accepted %d requests", v.example, accepted[i].Load())
		}
	}
}

func TestAGRPCActionWithADescriptorSetFromAFile(t *testing.T) {
	r := standalone(t, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, "listening", err)
	asked := make(chan string, 1)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		asked <- request.(*healthv1.HealthCheckRequest).GetService()
		return next(ctx, request)
	}))
	healthv1.RegisterHealthServer(server, health.NewServer())
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	defer serving.Wait()
	defer server.Stop()

	dir := t.TempDir()
	manifest := "kind: Subscription\nid: s\nconnection: main\ntopic: payments\nenabled: true\naction:\n  grpc:\n    address: " + listener.Addr().String() + `
    plaintext: true
    method: grpc.health.v1.Health/Check
    descriptorSet: {fromFile: health.binpb}
    request: '{"service": text}'
    outcomes: {NOT_FOUND: SUCCEEDED}
`
	testenv.ExpectResult(t, r.applyText(dir, manifest), 2, "action.grpc.descriptorSet", "health.binpb")
	set, _ := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(healthv1.File_grpc_health_v1_health_proto)}})
	testenv.Must(t, "writing", os.WriteFile(filepath.Join(dir, "health.binpb"), set, 0o600))
	testenv.ExpectResult(t, r.applyText(dir, manifest), 0, "created")
	r.produce("cases")
	if r.settle(); <-asked != "cases" {
		t.Error("the server was asked for another service")
	}
}

func TestAWorkerRefusesToCallItsEtcd(t *testing.T) {
	r := cluster(t, 1)
	r.worker("--allow-link-local")
	r.sub.GetAction().GetHttp().Url = strings.Split(r.etcd.URLs(), ",")[0] + "/version"
	r.define()
	r.produce("a")
	r.waitReason(v1.SubscriptionStatus_BLOCKED, "it is etcd's")
}
