package traces_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const plain = `{id: s, READS, action: {http: {url: TARGET}}}`

func TestOneNode(t *testing.T) {
	t.Parallel()
	shared := newRig(t, testenv.StartStandalone(t))
	for env, test := range map[string]func(*testing.T, *rig){
		"message": aMessagesWay, "flow": stepsAndLogs, "levels": levels, "publish": publishes, "blocked": blockage, "ack": acknowledgements,
		"redrive": aRedrivenMessagesWay, "retention": retentionWhileReading, "flood": flood, "refusals": refusals, "carried": contextIsCarriedWithNoExporter,
	} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			test(t, shared.in(t, env, 1))
		})
	}
}

func aMessagesWay(t *testing.T, r *rig) {
	r.apply(`{kind: Secret, id: token, value: hunter2hunter2}
---
{kind: Secret, id: unused, value: swordfish99}
---
{id: s, READS, filter: {condition: 'text != "dull"'}, retry: {maxAttempts: 2, initialBackoff: 10ms},
 action: {http: {url: TARGET, headers: {Authorization: "Bearer ${secret.token}"}}}}`)
	produce := func(key, value string) {
		r.kafka.Produce(t, r.env, &kgo.Record{Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "tenant", Value: []byte("acme")}}})
		r.settle("s")
	}
	produce("alice", "fine")
	produce("bob", "500")
	trouble := r.expect(nil, "ATTEMPT FAILED", "ATTEMPT FAILED", "DEAD_LETTER FAILED")
	testenv.ExpectParts(t, trouble[1].GetDetail(), "500", "[secret]")
	if got := trouble[1]; got.GetKey() != "bob" || got.GetAttempt() != 2 || got.GetOffset() != 1 || got.GetEventId() != r.target.Deliveries()[1].ID {
		t.Errorf("the second attempt is %v", got)
	}

	r.cli("traces", "levels", "s", "--set", "debug")
	produce("carol", "private")
	produce("dave", "dull")
	r.expect(&v1.ListTracesRequest{Key: "carol"}, "RECEIVED", "ATTEMPT SUCCEEDED")
	r.expect(&v1.ListTracesRequest{Partition: new(int32(0)), Offset: new(int64(3))}, "RECEIVED", "FILTERED")
	r.expect(&v1.ListTracesRequest{Level: v1.Trace_ERROR}, "DEAD_LETTER FAILED")
	r.expect(&v1.ListTracesRequest{EventId: trouble[0].GetEventId(), Categories: []v1.Trace_Category{v1.Trace_ACTION}}, "ATTEMPT FAILED", "ATTEMPT FAILED")
	r.expect(&v1.ListTracesRequest{Subscription: "another"})
	lacks(t, r.list(nil).String(), "private", "acme")

	r.set("s", &v1.CategoryLevels{Consumer: v1.Trace_CONTENTS})
	produce("erin\x1b[2J", "the password is swordfish99")
	all := r.cli("traces", "s")
	testenv.ExpectParts(t, all, `contents="the password is [secret]"`, "tenant: acme", "attempt 2: failed", `erin\x1b[2J`)
	lacks(t, all, "hunter2", "swordfish", "\x1b")
	var entry struct{ Kind, Offset string }
	testenv.Must(t, "parse the one line", json.Unmarshal([]byte(r.cli("traces", "--key", "dave", "--limit", "1", "-o", "json")), &entry))
	if entry.Kind != "FILTERED" || entry.Offset != "3" {
		t.Errorf("the latest entry is %+v", entry)
	}

	viewer := r.as(v1.Grant_VIEWER)
	code, seen := viewer.REST(t, http.MethodGet, "/v1/"+r.parent()+"/traces?categories=CONSUMER&categories=ACTION", "")
	testenv.ExpectParts(t, fmt.Sprint(code, seen), "200", "DEAD_LETTER", "ATTEMPT")
	lacks(t, seen, "bob", "password", "acme", "echo")
	testenv.ExpectError(t, testenv.ErrorOf(viewer.ListTraces(t.Context(), &v1.ListTracesRequest{Parent: r.parent(), Key: "bob"})), codes.PermissionDenied, "operator")
	testenv.ExpectError(t, testenv.ErrorOf(viewer.ListTraces(t.Context(), &v1.ListTracesRequest{Parent: testenv.Dev})), codes.PermissionDenied, "viewer")
}

func stepsAndLogs(t *testing.T, r *rig) {
	r.apply(`kind: Flow
id: f
steps:
  - {id: note, action: {script: {source: 'function main(event) { console.log("saw", event.text); return {n: 7} }'}}}
  - {id: send, action: {http: {url: TARGET}}}
---
{id: s, READS, action: {flow: {id: f}}, onError: {http: {url: TARGET}}}`)
	r.kafka.ProduceValues(t, r.env, "400")
	r.expect(nil, "STEP send REJECTED", "ATTEMPT send REJECTED", "DEAD_LETTER REJECTED")
	r.set("s", &v1.CategoryLevels{Action: v1.Trace_CONTENTS})
	r.kafka.ProduceValues(t, r.env, "good")
	got := r.expect(&v1.ListTracesRequest{Offset: new(int64(1))}, "STEP SUCCEEDED", "STEP note SUCCEEDED", "STEP send SUCCEEDED", "LOG", "ATTEMPT SUCCEEDED")
	testenv.ExpectParts(t, got[1].GetContents(), `{"n":7}`)
	testenv.ExpectParts(t, got[3].GetDetail(), "saw good")
	r.kafka.ProduceValues(t, r.env, "422")
	r.expect(&v1.ListTracesRequest{Offset: new(int64(2)), PageSize: 1}, "ATTEMPT onError SUCCEEDED")
}

func levels(t *testing.T, r *rig) {
	r.set("", &v1.CategoryLevels{Cluster: v1.Trace_INFO, Action: v1.Trace_INFO})
	r.apply(plain)
	r.expect(nil, "CLAIMED")
	r.apply(`{kind: Environment, id: levels, protected: true}`)
	before := r.cli("export") + r.cli("history")

	r.as(v1.Grant_OPERATOR).set("s", &v1.CategoryLevels{Action: v1.Trace_OFF})
	r.kafka.ProduceValues(t, r.env, "400")
	r.expect(nil, "CLAIMED", "DEAD_LETTER REJECTED")
	testenv.ExpectParts(t, strings.Join(strings.Fields(r.cli("traces", "levels")), " "), "environment/levels WARN INFO WARN INFO subscription/s - OFF - -")
	testenv.ExpectParts(t, r.cli("audit"), "token:levels-OPERATOR", "SetTraceLevels", "action traces at OFF")
	if after := r.cli("export") + r.cli("history"); after != before {
		t.Errorf("the definitions were\n%s\nand are\n%s", before, after)
	}

	code, answer := r.REST(t, http.MethodPost, "/v1/"+r.parent()+"/subscriptions/s/traceLevels:set", `{"clear": true}`)
	testenv.ExpectParts(t, fmt.Sprint(code, answer), "200", "INFO")
	r.kafka.ProduceValues(t, r.env, "good")
	r.settle("s")
	r.cli("reset", "s", "--to", "earliest")
	r.expect(only(v1.Trace_CLUSTER), "CLAIMED", "RESET")
	r.expect(only(v1.Trace_ACTION), "ATTEMPT SUCCEEDED", "ATTEMPT REJECTED", "ATTEMPT SUCCEEDED")
}

func (r *rig) event(topic, key, body string) *v1.PublishEventRequest {
	return &v1.PublishEventRequest{
		Connection: r.parent() + "/connections/main", Topic: topic,
		MessageKey: &v1.PublishEventRequest_Key{Key: key}, Content: &v1.PublishEventRequest_Body{Body: body},
	}
}

func publishes(t *testing.T, r *rig) {
	publish := func(body string) {
		testenv.Must(t, "publish", testenv.ErrorOf(r.PublishEvent(t.Context(), r.event(r.env, "alice", body))))
	}
	publish(`"unrecorded"`)
	publish(`not JSON`)
	r.set("", &v1.CategoryLevels{Publish: v1.Trace_CONTENTS})
	publish(`"private"`)
	got := r.expect(&v1.ListTracesRequest{Key: "alice"}, "PUBLISHED", "PUBLISHED")
	if got[0].GetLevel() != v1.Trace_ERROR || got[0].GetDetail() == "" || got[0].GetContents() != "" || got[1].GetOffset() != 1 || got[1].GetContents() != `"private"` {
		t.Errorf("got %v", got)
	}
	outsider := r.as(v1.Grant_OPERATOR)
	lacks(t, fmt.Sprint(outsider.expect(nil, "PUBLISHED", "PUBLISHED")), "private", "alice")
	outsider.expect(&v1.ListTracesRequest{Key: "alice"})
	testenv.ExpectParts(t, r.as(v1.Grant_DESIGNER, &v1.Grant_Connection{Id: "main", Topics: []string{r.env}}).list(nil).String(), "private", "alice")
}

func blockage(t *testing.T, r *rig) {
	r.target.Answer(testenv.Always(http.StatusServiceUnavailable))
	r.apply(`{id: s, READS, retry: {initialBackoff: 10ms, maxBackoff: 50ms}, action: {http: {url: TARGET}}}`)
	r.kafka.ProduceValues(t, r.env, "good")
	testenv.ExpectParts(t, r.expect(only(v1.Trace_CLUSTER), "BLOCKED")[0].GetDetail(), "503")
	r.target.Answer(testenv.Always(http.StatusOK))
	r.expect(only(v1.Trace_CLUSTER), "BLOCKED", "RESUMED")
}

func acknowledgements(t *testing.T, r *rig) {
	r.set("", &v1.CategoryLevels{Consumer: v1.Trace_INFO, Action: v1.Trace_INFO})
	r.apply(`{id: s, READS, ack: MANUAL, action: {http: {url: TARGET}}}`)
	r.kafka.ProduceValues(t, r.env, "good")
	id := r.expect(nil, "ATTEMPT SUCCEEDED")[0].GetEventId()
	r.cli("ack", "s", id)
	r.expect(&v1.ListTracesRequest{EventId: id}, "ATTEMPT SUCCEEDED", "ACKNOWLEDGED")
}

func aRedrivenMessagesWay(t *testing.T, r *rig) {
	r.apply(plain)
	r.kafka.ProduceValues(t, r.env, "400", "422")
	r.settle("s")
	r.target.Answer(testenv.Always(http.StatusOK))
	r.apply(`{id: s, READS, ack: MANUAL, filter: {condition: 'text == "400"'}, action: {http: {url: TARGET}}}`)
	r.cli("traces", "levels", "s", "--set", "debug")
	r.cli("dead-letters", "redrive", "s", "--all", "--no-wait")
	r.expect(&v1.ListTracesRequest{Offset: new(int64(1))}, "ATTEMPT REJECTED", "DEAD_LETTER REJECTED", "RECEIVED", "FILTERED")
	redriven := &v1.ListTracesRequest{EventId: r.target.Wait(t, 3)[2].ID}
	r.expect(redriven, "RECEIVED", "ATTEMPT SUCCEEDED")
	r.cli("ack", "s", redriven.GetEventId())
	r.expect(redriven, "RECEIVED", "ATTEMPT SUCCEEDED", "ACKNOWLEDGED")
}

// retentionWhileReading removes messages after the partition's start is settled, and before its first fetch is answered.
func retentionWhileReading(t *testing.T, r *rig) {
	kafka := testenv.StartEmbeddedKafka(t)
	kafka.CreateTopic(t, r.env, 1)
	r.apply(`{kind: Connection, id: main, brokers: ["` + kafka.Addrs[0] + `"]}`)
	kafka.ProduceValues(t, r.env, "gone", "gone", "left")
	var fetching atomic.Bool
	removed := make(chan struct{})
	kafka.Fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		fetching.Store(true)
		kafka.Fake.SleepControl(func() { <-removed })
		return nil, nil, false
	})
	r.apply(`{id: s, READS, startFrom: EARLIEST, action: {http: {url: TARGET}}}`)
	testenv.Eventually(t, "a fetch", func() error {
		if !fetching.Load() {
			return errors.New("there has been none")
		}
		return nil
	})
	_, err := kafka.Admin.DeleteRecords(t.Context(), kadm.Offsets{r.env: {0: {Topic: r.env, At: 2}}})
	close(removed)
	testenv.Must(t, "remove the messages", err)
	testenv.ExpectParts(t, r.expect(&v1.ListTracesRequest{Offset: new(int64(2))}, "RESET")[0].GetSummary(), "retention removed 2 unread messages")
}

func flood(t *testing.T, r *rig) {
	const count = 4000
	r.set("", &v1.CategoryLevels{Consumer: v1.Trace_CONTENTS})
	r.apply(`{id: s, READS, filter: {condition: 'false'}, action: {http: {url: TARGET}}}`)
	request := &v1.ListTracesRequest{Cursor: r.list(nil).GetCursor(), PageSize: 1000}
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Value: []byte(strings.Repeat("x", 4000))}
	}
	r.kafka.Produce(t, r.env, records...)
	r.settle("s")
	var read, dropped, last uint64
	for more := true; more; {
		page := r.list(request)
		read, dropped = read+uint64(len(page.GetTraces())), dropped+page.GetDropped()
		last, request.Cursor, more = page.GetTraces()[len(page.GetTraces())-1].GetSequence(), page.GetCursor(), page.GetMore()
	}
	if dropped == 0 || read+dropped != last || last < 2*count {
		t.Errorf("of %d entries, %d were read and %d reported as dropped", last, read, dropped)
	}
}

func refusals(t *testing.T, r *rig) {
	r.apply(plain)
	elsewhere, err := r.ListTraces(t.Context(), &v1.ListTracesRequest{Parent: testenv.Dev})
	testenv.Must(t, "list traces", err)
	if len(elsewhere.GetTraces()) > 0 {
		t.Errorf("an environment with nothing in it has %v", elsewhere)
	}
	for field, request := range map[string]*v1.ListTracesRequest{
		"cursor: is not": {Cursor: elsewhere.GetCursor()}, "cursor": {Cursor: "!"}, "wait": {Wait: durationpb.New(time.Hour)}, "level": {Level: 9},
		"categories": only(9), "pageSize": {PageSize: -1}, "offset": {Offset: new(int64(-1))}, "subscription": {Subscription: "a/b"}, "traceId": {TraceId: "1"},
	} {
		proto.Merge(request, &v1.ListTracesRequest{Parent: r.parent()})
		testenv.ExpectError(t, testenv.ErrorOf(r.ListTraces(t.Context(), request)), codes.InvalidArgument, field)
	}
	testenv.ExpectError(t, testenv.ErrorOf(r.ListTraces(t.Context(), &v1.ListTracesRequest{Parent: "environments/absent"})), codes.NotFound, "absent")
	set := func(id string, levels *v1.CategoryLevels) error {
		return testenv.ErrorOf(r.SetTraceLevels(t.Context(), &v1.SetTraceLevelsRequest{Name: r.parent() + "/subscriptions/" + id, Levels: levels}))
	}
	testenv.ExpectError(t, set("s", nil), codes.InvalidArgument, "give a level")
	testenv.ExpectError(t, set("s", &v1.CategoryLevels{Action: 9}), codes.InvalidArgument, "levels.action")
	testenv.ExpectError(t, set("s", &v1.CategoryLevels{Publish: v1.Trace_INFO}), codes.InvalidArgument, "set it on the environment")
	testenv.ExpectError(t, set("absent", &v1.CategoryLevels{Action: v1.Trace_INFO}), codes.NotFound, "absent")
	testenv.ExpectParts(t, r.server.CLI(t, "traces", "levels", "--set", "action=loud").Stderr, `"loud" is not a level`)
}
