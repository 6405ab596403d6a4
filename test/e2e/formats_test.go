package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	paymentV1 = `{"type":"record","name":"Payment","fields":[{"name":"id","type":"long"}]}`
	paymentV2 = `{"type":"record","name":"Payment","fields":[{"name":"note","type":["null","string"],"default":null},{"name":"id","type":"long"}]}`
)

func byID(id string) *v1.SchemaRef { return &v1.SchemaRef{Source: &v1.SchemaRef_Id{Id: id}} }

func bySubject(subject string) *v1.SchemaRef {
	return &v1.SchemaRef{Source: &v1.SchemaRef_Subject{Subject: subject}}
}

func (r *rig) connectionWith(registry *v1.SchemaRegistry) *v1.Resource {
	connection := testenv.Connection("main", r.kafka.Addrs...)
	connection.GetConnection().SchemaRegistry = registry
	return connection
}

// useRegistry gives the connection a registry, and the subscription a format.
func (r *rig) useRegistry(format v1.Format_Value) *testenv.Registry {
	registry := testenv.StartRegistry(r.t, nil)
	r.Define(r.t, r.connectionWith(&v1.SchemaRegistry{Url: registry.URL}))
	r.sub.Format = &format
	return registry
}

// publishWith runs the client, and expects a part of what it prints.
func (r *rig) publishWith(succeeds bool, part string, args ...string) {
	r.t.Helper()
	result := r.server.CLI(r.t, append([]string{"publish", "main", topic}, args...)...)
	if (result.ExitCode == 0) != succeeds || !strings.Contains(result.Stdout+result.Stderr, part) {
		r.t.Errorf("publish %q: got %+v, want %q", args, result, part)
	}
}

func (r *rig) expectLetter(value, cause string) *kgo.Record {
	r.t.Helper()
	letters := r.kafka.WaitRecords(r.t, deadLetter, 1)
	if len(letters) != 1 || string(letters[0].Value) != value ||
		!slices.ContainsFunc(letters[0].Headers, func(h kgo.RecordHeader) bool { return strings.Contains(string(h.Value), cause) }) {
		r.t.Fatalf("got %d dead letters, the first %q with %q; want one of %q for %q", len(letters), letters[0].Value, letters[0].Headers, value, cause)
	}
	return letters[0]
}

func TestEachFormatIsPublishedAndConsumed(t *testing.T) {
	r := standalone(t, 1)
	r.Define(t, testenv.Schema("avro", v1.Format_AVRO, paymentV1), testenv.Schema("json", v1.Format_JSON, `{"required":["id"]}`),
		testenv.Schema("protobuf", v1.Format_PROTOBUF, `syntax = "proto3"; message Payment { int64 id = 1; }`))
	for _, format := range []v1.Format_Value{v1.Format_JSON, v1.Format_XML, v1.Format_MAP, v1.Format_AVRO, v1.Format_PROTOBUF} {
		id, target := strings.ToLower(format.String()), testenv.StartTarget(t)
		body, key, ref := `{"id":9007199254740993}`, `{"id":7}`, byID(id)
		if format == v1.Format_XML {
			body, key = `{"id":"9007199254740993"}`, `{"id":"7"}`
		}
		if format == v1.Format_XML || format == v1.Format_MAP {
			ref = nil
		}
		r.kafka.CreateTopic(t, id, 1)
		sub := testenv.Forward("main", id, target.URL)
		sub.Format, sub.Schema, sub.KeyFormat, sub.KeySchema = &format, ref, &format, ref
		r.Define(t, testenv.Subscription(id, sub))
		for _, request := range []*v1.PublishEventRequest{
			{Content: &v1.PublishEventRequest_Body{Body: body}}, {Content: &v1.PublishEventRequest_Tombstone{Tombstone: true}},
		} {
			request.Connection, request.Topic, request.MessageKey = testenv.ConnectionName("main"), id, &v1.PublishEventRequest_Key{Key: key}
			request.BodyFormat, request.Schema, request.KeyFormat, request.KeySchema = format, ref, format, ref
			if response, err := r.PublishEvent(t.Context(), request); !response.GetSuccess() {
				t.Fatalf("%v: %v, %v", format, response, err)
			}
		}
		got := target.Wait(t, 2)
		if !slices.Equal(testenv.Bodies(got), []string{body, "null"}) || got[0].Key != key || got[0].Header.Get("Content-Type") != "application/json" {
			t.Errorf("%v: got %q with the key %q and %v", format, testenv.Bodies(got), got[0].Key, got[0].Header)
		}
		if records := r.kafka.Read(t, id); records[1].Value != nil || (string(records[0].Value) == body) != (format == v1.Format_JSON) {
			t.Errorf("%v: the topic holds %q and %q", format, records[0].Value, records[1].Value)
		}
	}
}

func TestEmptyValuesAreNotTombstones(t *testing.T) {
	r := standalone(t, 1)
	r.sub.Format, r.sub.Schema = v1.Format_PROTOBUF.Enum(), byID("p")
	r.Define(t, testenv.Subscription("s", r.sub), testenv.Schema("p", v1.Format_PROTOBUF, `syntax = "proto3"; message M { int64 id = 1; }`))
	r.publishWith(true, "offset 0", "--format", "text", "--body", "")
	r.publishWith(true, "offset 1", "{}", "--format", "protobuf", "--schema", "p", "--message", "M")
	r.publishWith(true, "offset 2", "--tombstone")
	r.expectBodies(`{"id":0}`, `{"id":0}`, "null")
}

func TestBrokenJSONIsOneDeadLetter(t *testing.T) {
	r := standalone(t, 1)
	r.sub.Format, r.sub.Batch = v1.Format_JSON.Enum(), new(v1.Batch)
	r.define()
	headers := []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "h", Value: []byte{}}}
	r.kafka.Produce(t, topic, &kgo.Record{Value: []byte(`{"a":1}`), Headers: headers}, &kgo.Record{Value: []byte(`{"a":`), Headers: headers},
		&kgo.Record{Value: []byte(`{"a":3}`)})
	r.settle()
	got := strings.Join(testenv.Bodies(r.target.Deliveries()), "")
	for _, want := range []string{`"value":{"a":1}`, `"value":{"a":3}`, `[{"key":"h","value":"1"},{"key":"h","value":null},{"key":"h","value":""}]`} {
		if !strings.Contains(got, want) {
			t.Errorf("the target got %s, with no %s", got, want)
		}
	}
	if letter := r.expectLetter(`{"a":`, "not valid JSON at byte 5"); fmt.Sprintf("%#v", letter.Headers[:3]) != fmt.Sprintf("%#v", headers) {
		t.Errorf("the dead letter has the headers %#v", letter.Headers)
	}
}

func TestInterleavedVersionsAreFetchedOnce(t *testing.T) {
	r := standalone(t, 1)
	registry := r.useRegistry(v1.Format_AVRO)
	old := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV1})
	next := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV2})
	r.produce(slices.Repeat([]string{old.Frame("\x02"), next.Frame("\x02\x02a\x04")}, 50)...)
	r.sub.Ordering, r.sub.MaxInFlight = v1.Subscription_UNORDERED.Enum(), new(int32(64))
	r.define()
	for _, d := range r.target.Wait(t, 100) {
		if want := []string{`{"id":1}`, `{"note":"a","id":2}`}[d.Offset%2]; string(d.Body) != want {
			t.Errorf("offset %d: got %s, want %s", d.Offset, d.Body, want)
		}
	}
	if got := registry.Requests(); len(got) != 2 {
		t.Errorf("the registry was asked for %q", got)
	}
}

func TestARegistryOutageBlocksAndAnUnknownIDIsADeadLetter(t *testing.T) {
	r := standalone(t, 1)
	registry := r.useRegistry(v1.Format_AVRO)
	payment := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV1})
	registry.Fail(http.StatusServiceUnavailable)
	r.sub.Retry.MaxAttempts = new(int32(1))
	r.define()
	unknown := testenv.Registered{ID: 99}.Frame("\x02")
	r.produce(payment.Frame("\x02"), unknown, payment.Frame("\x04"))
	r.waitReason(v1.SubscriptionStatus_BLOCKED, "the schema registry is unavailable")
	testenv.Eventually(t, "many tries", func() error {
		if n := len(registry.Requests()); n < 10 {
			return fmt.Errorf("%d so far", n)
		}
		return nil
	})

	registry.Intercept(nil)
	r.expectBodies(`{"id":1}`, `{"id":2}`)
	r.expectLetter(unknown, "the schema registry has no schema id 99")

	// What is cached outlasts both another outage and a restart of the subscription.
	registry.Fail(http.StatusServiceUnavailable)
	connection := r.connectionWith(&v1.SchemaRegistry{Url: registry.URL})
	connection.GetConnection().Properties = map[string]string{"client.id": "changed"}
	r.Define(t, connection)
	r.produce(payment.Frame("\x06"))
	r.expectBodies(`{"id":1}`, `{"id":2}`, `{"id":3}`)
}

func TestPublishingBySubject(t *testing.T) {
	r := standalone(t, 1)
	registry := r.useRegistry(v1.Format_AVRO)
	old := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV1})
	next := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV2})
	key := registry.Register(testenv.Registered{Subject: "account", Text: `"string"`})
	r.publishWith(true, "offset 0", `{"id":1}`, "--format", "avro", "--key", `"k"`, "--key-format", "avro", "--key-subject", "account")
	r.publishWith(true, "offset 1", `{"id":1}`, "--format", "AVRO", "--subject", "payments-value", "--schema-version", "1")
	r.publishWith(false, `(INVALID): body: the schema registry has no subject "absent"`, `{}`, "--format", "avro", "--subject", "absent")
	r.publishWith(false, "(INVALID): body: does not fit the Avro schema: at id: expected long", `{"id":"1"}`, "--format", "avro")
	r.publishWith(false, "has no effect with the format TEXT", "x", "--format", "text", "--subject", "account")
	r.publishWith(false, "not both", "{}", "--schema", "a", "--subject", "b")
	records := r.kafka.Read(t, topic)
	if len(records) != 2 || string(records[0].Key) != key.Frame("\x02k") || string(records[0].Value) != next.Frame("\x00\x02") || string(records[1].Value) != old.Frame("\x02") {
		t.Errorf("the topic holds %v", records)
	}
}

func TestRegistryCredentials(t *testing.T) {
	r := standalone(t, 1)
	registry := r.useRegistry(v1.Format_AVRO)
	payment := registry.Register(testenv.Registered{Subject: "payments-value", Text: paymentV1})
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		_, password, _ := request.BasicAuth()
		if password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "right"
	})
	for want, config := range map[string]*v1.SchemaRegistry{
		"schemaRegistry.password: is a credential written out":    {Url: registry.URL, Username: "u", Password: "right"},
		"schemaRegistry.bearerToken: is a credential written out": {Url: registry.URL, BearerToken: "right"},
		"schemaRegistry.url: holds a credential":                  {Url: strings.Replace(registry.URL, "//", "//u:right@", 1)},
		"schemaRegistry.url: must be a URL":                       {Url: "registry:8081"},
	} {
		_, err := r.Apply(t.Context(), &v1.ApplyRequest{Parent: testenv.Dev, Resources: []*v1.Resource{r.connectionWith(config)}})
		if testenv.ExpectError(t, err, codes.InvalidArgument, want); strings.Contains(fmt.Sprint(err), "right") {
			t.Errorf("%v shows the credential", err)
		}
	}

	r.Define(t, testenv.Secret("pw", "wrong"), r.connectionWith(&v1.SchemaRegistry{Url: registry.URL, Username: "u", Password: "${secret.pw}"}))
	r.define()
	r.produce(payment.Frame("\x02"))
	r.waitReason(v1.SubscriptionStatus_BLOCKED, "answered 401")
	test := &v1.TestConnectionRequest{Name: testenv.ConnectionName("main")}
	if got, err := r.TestConnection(t.Context(), test); got.GetFailedStep() != v1.Check_SCHEMA_REGISTRY {
		t.Errorf("got %v, %v", got, err)
	}

	r.Define(t, testenv.Secret("pw", "right"))
	r.expectBodies(`{"id":1}`)
	if got, err := r.TestConnection(t.Context(), test); !got.GetSuccess() {
		t.Errorf("got %v, %v", got, err)
	}
	r.sub.Schema = bySubject("absent")
	got, err := r.TestSubscription(t.Context(), &v1.TestSubscriptionRequest{Name: testenv.SubscriptionName("s"), Subscription: r.sub})
	if got.GetFailedStep() != v1.Check_SCHEMA_REGISTRY || !strings.Contains(got.GetError(), `no subject "absent"`) {
		t.Errorf("got %v, %v", got, err)
	}
}
