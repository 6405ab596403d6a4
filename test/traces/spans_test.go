package traces_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	traceID = "7a1d0c5e9b3f4e2a8c6d1f0b2e4a6c8d"
	spanID  = "1b2c3d4e5f607182"
	parent  = "00-" + traceID + "-" + spanID + "-01"
	state   = "shop=a,edge=b"
)

// collector takes spans over both protocols.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	mu       sync.Mutex
	received otlp.ExportTraceServiceRequest
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	proto.Merge(&c.received, request)
	return new(otlp.ExportTraceServiceResponse), nil
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := new(otlp.ExportTraceServiceRequest)
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), request)
}

// find returns the one span that has all of the parts in its name and its attributes, which are written key=value.
func (c *collector) find(t *testing.T, parts ...string) *tracev1.Span {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []*tracev1.Span
	for _, process := range c.received.GetResourceSpans() {
		for _, span := range process.GetScopeSpans()[0].GetSpans() {
			has := []string{span.GetName()}
			for _, a := range slices.Concat(process.GetResource().GetAttributes(), span.GetAttributes()) {
				has = append(has, a.GetKey()+"="+a.GetValue().GetStringValue(), fmt.Sprint(a.GetKey(), "=#", a.GetValue().GetIntValue()))
			}
			if !slices.ContainsFunc(parts, func(part string) bool { return !slices.Contains(has, part) }) {
				found = append(found, span)
			}
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d spans have %q, of %v", len(found), parts, &c.received)
	}
	return found[0]
}

func serveGRPC(t *testing.T, server *grpc.Server) string {
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	testenv.Must(t, "listen", err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func headersOf(record *kgo.Record) string {
	var all []string
	for _, h := range record.Headers {
		all = append(all, h.Key+": "+string(h.Value))
	}
	return strings.Join(all, "; ")
}

func (r *rig) publishByREST(body, traceparent string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.server.URL+"/v1/"+r.parent()+"/connections/main:publish",
		strings.NewReader(fmt.Sprintf(`{"topic": %q, "key": "alice", "body": %q}`, r.env, body)))
	testenv.Must(r.t, "build the request", err)
	request.Header = http.Header{"Authorization": {"Bearer " + testenv.AdminToken}, "Traceparent": {traceparent}, "Tracestate": {state}}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(r.t, "publish", err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		r.t.Fatalf("the publish got %s", response.Status)
	}
}

func contextIsCarriedWithNoExporter(t *testing.T, r *rig) {
	calls := make(chan string, 10)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		calls <- fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "traceparent"), metadata.ValueFromIncomingContext(ctx, "tracestate"))
		return handler(ctx, request)
	}))
	healthv1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	r.kafka.CreateTopic(t, "onward", 1)
	r.set("", &v1.CategoryLevels{Action: v1.Trace_INFO})
	r.apply(`kind: Flow
id: f
steps:
  - {id: post, action: {http: {url: TARGET}}}
  - {id: own, action: {http: {url: TARGET, headers: {traceparent: mine}}}}
  - {id: call, action: {grpc: {address: "` + serveGRPC(t, server) + `", plaintext: true, method: grpc.health.v1.Health/Check, request: "{}"}}}
  - {id: write, action: {publish: {topic: onward, dropHeaders: true}}}
---
{id: s, READS, action: {flow: {id: f}}}`)
	r.publishByREST("1", parent)
	r.publishByREST("2", "00-malformed")
	record := func(traceparent, tracestate string) *kgo.Record {
		return &kgo.Record{Value: []byte("3"), Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte(traceparent)}, {Key: "tracestate", Value: []byte(tracestate)}}}
	}
	r.kafka.Produce(t, r.env, record(parent+"\r\nX: y", state), record(parent, "a=b\r\nX: y"))
	r.expect(&v1.ListTracesRequest{TraceId: traceID}, "ATTEMPT SUCCEEDED", "ATTEMPT SUCCEEDED")

	onward, deliveries := r.kafka.WaitRecords(t, "onward", 4), r.target.Deliveries()
	for i, want := range []struct{ call, headers string }{
		{"[" + parent + "] [" + state + "]", "traceparent: " + parent + "; tracestate: " + state},
		{"[] []", ""},
		{"[] []", ""},
		{"[" + parent + "] []", "traceparent: " + parent},
	} {
		post, own := deliveries[2*i].Header, deliveries[2*i+1].Header
		got := []string{fmt.Sprint(post["Traceparent"], post["Tracestate"]), <-calls, headersOf(onward[i]), fmt.Sprint(own["Traceparent"], own["Tracestate"])}
		if !slices.Equal(got, []string{want.call, want.call, want.headers, "[mine] []"}) {
			t.Errorf("message %d passed on %q, want %+v", i, got, want)
		}
	}
}

func TestSpansJoinThePublisherToTheTarget(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			spansOver(t, protocol)
		})
	}
}

func spansOver(t *testing.T, protocol string) {
	c := new(collector)
	web, server := httptest.NewServer(c), grpc.NewServer()
	t.Cleanup(web.Close)
	otlp.RegisterTraceServiceServer(server, c)
	endpoint := map[string]string{"grpc": "http://" + serveGRPC(t, server), "http/protobuf": web.URL}[protocol]
	etcd := testenv.StartEtcd(t, 1).URLs()
	// With this delay, only the flush at the stop sends anything.
	worker := testenv.Command{Args: []string{"dataplane", "--etcd", etcd}, Env: append(testenv.Credentials(),
		"OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_BSP_SCHEDULE_DELAY=3600000", "OTEL_SERVICE_NAME=bridge",
	)}.Serve(t)
	r := newRig(t, testenv.StartControlPlane(t, etcd)).in(t, "shop", 1)

	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", parent, "tracestate", state)
	testenv.Must(t, "publish", testenv.ErrorOf(r.PublishEvent(ctx, r.event(r.env, "alice", `"private"`))))
	r.publishByREST("400", "")
	r.apply(`{kind: Flow, id: f, steps: [{id: send, action: {http: {url: TARGET/flow}}}]}
---
{id: one, READS, startFrom: EARLIEST, action: {http: {url: TARGET/one}}}
---
{id: flow, READS, startFrom: EARLIEST, action: {flow: {id: f}}}
---
{id: batch, READS, startFrom: EARLIEST, batch: {maxMessages: 2, maxWait: 30s}, action: {http: {url: TARGET/batch}}}`)
	for _, id := range []string{"one", "flow", "batch"} {
		r.settle(id)
	}
	worker.Stop(t)

	headerOf := func(span *tracev1.Span) string {
		return fmt.Sprintf("00-%x-%x-01", span.GetTraceId(), span.GetSpanId())
	}
	link := func(child *tracev1.Span, kind tracev1.Span_SpanKind, want string) {
		t.Helper()
		if got := fmt.Sprintf("00-%x-%x-01", child.GetTraceId(), child.GetParentSpanId()); got != want || child.GetKind() != kind {
			t.Errorf("the parent of %v is %s, want %s", child, got, want)
		}
	}
	const first = "messaging.kafka.offset=#0"
	send := c.find(t, "send shop", first, "service.name=bridge", "messaging.system=kafka", "messaging.operation.type=send", "messaging.destination.name=shop")
	link(send, tracev1.Span_SPAN_KIND_PRODUCER, parent)
	testenv.ExpectParts(t, headersOf(r.kafka.Read(t, r.env)[0]), headerOf(send), state)
	one := c.find(t, "process shop", first, "messaging.consumer.group.name=millrace.shop.one", "messaging.destination.partition.id=0", "messaging.operation.type=process")
	link(one, tracev1.Span_SPAN_KIND_CONSUMER, headerOf(send))
	step := c.find(t, "step http", "millrace.step=send", "error.type=rejected")
	link(step, tracev1.Span_SPAN_KIND_INTERNAL, headerOf(c.find(t, "process shop", "millrace.subscription=flow", "error.type=rejected")))
	batch := c.find(t, "process shop", "messaging.batch.message_count=#2")
	if len(batch.GetLinks()) != 2 || !slices.Equal(batch.GetLinks()[0].GetSpanId(), send.GetSpanId()) {
		t.Errorf("the batch links to %v", batch.GetLinks())
	}
	var calls string
	for _, d := range r.target.Deliveries() {
		calls += fmt.Sprintln(d.Path, d.Header.Get("Traceparent"), d.Header.Get("Tracestate"))
	}
	testenv.ExpectParts(t, calls, "/one "+headerOf(one)+" "+state, "/flow "+headerOf(step), "/batch "+headerOf(batch))
	lacks(t, c.received.String(), "alice", "private", "echo")
}

func TestWrongSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + testenv.FreeAddr(t)
	for want, env := range map[string][]string{
		"use http/protobuf or grpc":         {endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=http/json"},
		"must be a URL":                     {strings.Replace(endpoint, "http://", "", 1)},
		"--log-format must be text or json": {"MILLRACE_LOG_FORMAT=xml"},
	} {
		testenv.ExpectParts(t, testenv.Command{Args: []string{"standalone", "--data-dir", t.TempDir(), "--listen", testenv.FreeAddr(t)}, Env: env}.Run(t).Stderr, want)
	}
}
