package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (r *rig) expectREST(method, path, body string, want int, parts ...string) string {
	r.t.Helper()
	code, answer := r.REST(r.t, method, "/v1/environments/dev"+path, body)
	var compact strings.Builder
	var decoded json.RawMessage
	testenv.Must(r.t, "reading "+answer, json.Unmarshal([]byte(answer), &decoded))
	testenv.Must(r.t, "compacting", json.NewEncoder(&compact).Encode(decoded))
	if code != want || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(compact.String(), part) }) {
		r.t.Errorf("%s %s: got %d %s, want %d with %q", method, path, code, answer, want, parts)
	}
	return answer
}

func TestStandardMethodsOverREST(t *testing.T) {
	r := cluster(t, 1)
	const body = `{"connection":"main","topic":"t","retry":{"maxAttempts":2},"action":{"http":{"url":"http://127.0.0.1:1","headers":{"X-A":"1"}}}}`
	r.expectREST("POST", "/subscriptions?subscriptionId=a&validateOnly=true", body, 200)
	r.expectREST("GET", "/subscriptions/a", "", 404, `subscription \"a\" does not exist`)
	created := r.expectREST("POST", "/subscriptions?subscriptionId=a", body, 200,
		`"enabled":false`, `"state":"DISABLED"`, `"groupId":"millrace.dev.a"`, `"relativeWeight":10`, `"partitionGroupTimeout":"10s"`)
	r.expectREST("POST", "/subscriptions?subscriptionId=a", body, 409, "exists already")
	r.expectREST("POST", "/subscriptions?subscriptionId="+strings.Repeat("x", 64), body, 400, "1 to 63")
	r.expectREST("POST", "/subscriptions?subscriptionId=b", `{"topik":"t"}`, 400, "topik")
	r.expectREST("POST", "/subscriptions?subscriptionId=b", `{"connection":"nope","relativeWeight":3}`, 400,
		`"field":"subscription.relativeWeight"`, `"field":"subscription.topic"`, `"field":"subscription.connection"`)

	r.expectREST("PATCH", "/subscriptions/a", `{"maxConcurrency":4,"retry":{"maxBackoff":"5s"},"action":{"http":{"headers":{"X-B":"2"}}}}`, 200,
		`"maxAttempts":2`, `"maxBackoff":"5s"`, `"relativeWeight":40`, `"headers":{"X-B":"2"}`, `"url":"http://127.0.0.1:1"`)
	r.expectREST("PATCH", "/subscriptions/a?updateMask=description,maxConcurrency", `{"description":"d","topic":"ignored"}`, 200,
		`"description":"d"`, `"topic":"t"`, `"relativeWeight":10`)
	r.expectREST("PATCH", "/subscriptions/a?updateMask=nope", `{}`, 400, "nope")
	r.expectREST("PATCH", "/subscriptions/a", created, 409, "has changed since")
	r.expectREST("PATCH", "/subscriptions/a", r.expectREST("GET", "/subscriptions/a", "", 200), 200)
	r.expectREST("PATCH", "", `{"maxSecondsPerPartitionGroup":25}`, 200)
	r.expectREST("POST", "/subscriptions/a:enable", "", 200, `"state":"PENDING"`, "no worker is running", `"relativeWeight":25`)

	r.expectREST("DELETE", "/connections/main", "", 400, `is used by subscription \"a\"`)
	r.expectREST("DELETE", "", "", 400, "always exists")
	r.expectREST("DELETE", "/subscriptions/a?etag=old", "", 409)
	r.expectREST("DELETE", "/subscriptions/a", "", 200)
	r.expectREST("DELETE", "/connections/main", "", 200)
}

func TestPagesAndEnvironments(t *testing.T) {
	r := standalone(t, 1)
	resources := []*v1.Resource{{Id: "prod", Kind: &v1.Resource_Environment{Environment: new(v1.Environment)}}}
	var want []string
	for i := range 7 {
		resources, want = append(resources, testenv.Connection(fmt.Sprint("c", i), "127.0.0.1:1")), append(want, fmt.Sprint("environments/prod/connections/c", i))
	}
	_, err := r.Apply(t.Context(), &v1.ApplyRequest{Parent: "environments/prod", Resources: resources[1:]})
	testenv.ExpectError(t, err, codes.NotFound, `environment "prod"`)
	_, err = r.Apply(t.Context(), &v1.ApplyRequest{Parent: "environments/prod", Resources: resources})
	testenv.Must(t, "applying", err)

	var got []string
	for request := (&v1.ListConnectionsRequest{Parent: "environments/prod", PageSize: 3}); ; {
		page, err := r.ListConnections(t.Context(), request)
		testenv.Must(t, "listing", err)
		for _, connection := range page.GetConnections() {
			got = append(got, connection.GetName())
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages hold %q", got)
	}
	_, err = r.DeleteEnvironment(t.Context(), &v1.DeleteEnvironmentRequest{Name: "environments/prod"})
	testenv.ExpectError(t, err, codes.FailedPrecondition, "and 2 more")
}

func TestEveryCallNeedsTheRightToken(t *testing.T) {
	r := standalone(t, 1)
	stranger, wrong := r.server.ClientWithToken(t, ""), r.server.ClientWithToken(t, "wrong")
	calls := 0
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		callers := map[protoreflect.FullName][]*testenv.Client{"millrace.v1": {stranger, wrong}, "millrace.relay.v1": {stranger, r.Client}}[file.Package()]
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				if service.Methods().Get(j).Name() == "GetSignIn" {
					continue
				}
				for _, caller := range callers {
					calls++
					method := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())
					testenv.ExpectError(t, caller.Conn.Invoke(t.Context(), method, new(emptypb.Empty), new(emptypb.Empty)), codes.Unauthenticated, "")
				}
			}
		}
		return true
	})
	if code, _ := wrong.REST(t, "GET", "/v1/workers", ""); code != http.StatusUnauthorized || calls < 60 {
		t.Errorf("REST answers %d, and %d calls were tried", code, calls)
	}

	health, err := healthv1.NewHealthClient(stranger.Conn).Check(t.Context(), new(healthv1.HealthCheckRequest))
	if health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}
	for path, part := range map[string]string{"/healthz": "ok", "/readyz": "ok", "/metrics": "millrace_publishes_total", "/openapi.json": ":publish"} {
		response, err := http.Get(r.server.URL + path)
		testenv.Must(t, "getting "+path, err)
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusOK || !strings.Contains(string(body), part) {
			t.Errorf("%s answers %d %.100s", path, response.StatusCode, body)
		}
	}
}

func TestABadBodyIsToldItsFieldAndTheFix(t *testing.T) {
	r := standalone(t, 1)
	for body, want := range map[string]string{
		`{"body":{"a":1}}`:                    "body: must be a string",
		`{"headers":{"a":"b"}}`:               "headers: must be an array in which each element is an object with key, value",
		`{"headers":[{"key":"a"},{"k":"b"}]}`: "headers[1].k: is not a field; there are key",
		`{"bodyFormat":"text"}`:               "bodyFormat: must be one of TEXT, BYTES, JSON",
		`{"body":"1","tombstone":true}`:       "two that exclude each other",
		`[]`:                                  "the body must be an object",
		`{"body":"1"} {"body":"2"}`:           "the body is not JSON",
	} {
		r.expectREST("POST", "/connections/main:publish", body, 400, want)
	}
	r.expectREST("POST", "/subscriptions?subscriptionId=a", `{"retry":{"maxBackoff":"5m"}}`, 400, "retry.maxBackoff: must be a duration in seconds")
}
