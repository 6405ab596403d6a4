package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func fieldFilter(path, value string) *v1.Filter {
	return &v1.Filter{Fields: []*v1.Filter_Field{{Path: path, Expected: &v1.Filter_Field_Value{Value: structpb.NewStringValue(value)}}}}
}

func TestAFieldThatTheSchemaLacksIsRefused(t *testing.T) {
	r := standalone(t, 1)
	order := func(field string) *v1.Resource {
		return testenv.Schema("order", v1.Format_PROTOBUF, `syntax = "proto3"; message Order { string `+field+` = 1; }`)
	}
	r.sub.Format, r.sub.Schema = v1.Format_PROTOBUF.Enum(), byID("order")
	r.sub.KeyFormat, r.sub.KeySchema = v1.Format_PROTOBUF.Enum(), byID("order")
	for want, filter := range map[string]*v1.Filter{
		`filter.fields[0].path: reads a field that no message can have: in schema "order", value has no field "stauts", only status`: fieldFilter("stauts", "new"),
		`filter.condition: reads a field that no message can have: in schema "order", key has no field "id"`:                         {Condition: `key.id == "1"`},
	} {
		r.sub.Filter = filter
		r.expectRefusal(want, testenv.Subscription("s", r.sub), order("status"))
	}
	r.sub.Filter = fieldFilter("status", "new")
	r.Define(t, testenv.Subscription("s", r.sub), order("status"))

	r.expectRefusal(`the filter of subscription "s" reads value.status`, order("state"))
	r.sub.Filter = fieldFilter("state", "new")
	r.Define(t, testenv.Subscription("s", r.sub), order("state"))
	r.produce("\x0a\x03new", "\x0a\x03old")
	r.expectBodies(`{"state":"new"}`)
}

func TestTheStatusNamesAFieldThatNoMessageHasHad(t *testing.T) {
	r := standalone(t, 2)
	r.sub.MaxConcurrency = new(int32(2))
	r.sub.Filter = fieldFilter("data.status", "new")
	r.sub.Filter.Condition = "value.amount > 0"
	r.define()
	if status := r.WaitState(t, "s", v1.SubscriptionStatus_RUNNING); status.GetFilter() != nil {
		t.Errorf("with no message, the status has %v", status.GetFilter())
	}

	r.kafka.Produce(t, topic, &kgo.Record{Value: []byte(`{"data": {"state": "new"}, "amount": 1}`)})
	r.settle()
	const sentence = "no message has had the field value.data.status, which the filter reads"
	if status := r.Status(t, "s"); fmt.Sprint(status.GetFilter().GetUnseenFields()) != "[value.data.status]" || !strings.Contains(status.GetSummary(), sentence) {
		t.Errorf("got %v", status)
	}
	testenv.ExpectResult(t, r.server.CLI(t, "describe", "subscription", "s"), 0, sentence+": check its spelling")
	testenv.ExpectResult(t, r.server.CLI(t, "test", "subscription", "s", "--from-topic", "latest"), 0,
		"DROPPED", "fields[0] does not match: the message has no value.data.status")

	// One message in another group's partition is enough, even if it is dropped. The filter reads text after a byte order mark as JSON.
	r.kafka.Produce(t, topic, &kgo.Record{Partition: 1, Value: []byte("\ufeff" + `{"data": {"status": "old"}}`)})
	r.settle()
	if status := r.Status(t, "s"); len(status.GetFilter().GetUnseenFields()) > 0 || len(status.GetNotices()) > 0 || status.GetSummary() != "It has caught up." {
		t.Errorf("got %v", status)
	}
}

func TestATestChecksAFilterAgainstEveryVersionOfTheSubject(t *testing.T) {
	r := standalone(t, 1)
	registry := testenv.StartRegistry(t, nil)
	for _, field := range []string{"status", "state"} {
		registry.Register(testenv.Registered{Subject: topic + "-value", Text: `{"type":"record","name":"R","fields":[{"name":"` + field + `","type":"string"}]}`})
	}
	connection := testenv.Connection("main", r.kafka.Addrs...)
	connection.GetConnection().SchemaRegistry = &v1.SchemaRegistry{Url: registry.URL}
	r.sub.Format, r.sub.Filter = v1.Format_AVRO.Enum(), fieldFilter("status", "new")
	r.Define(t, connection, testenv.Subscription("s", r.sub))
	testenv.ExpectResult(t, r.server.CLI(t, "test", "subscription", "s"), 0, "the value can have the fields that the filter reads")

	r.sub.Filter = &v1.Filter{Condition: `value.stauts == "new"`}
	r.define()
	testenv.ExpectResult(t, r.server.CLI(t, "test", "subscription", "s"), 7,
		`filter.condition reads a field that no message can have: in every version of subject "payments-value", value has no field "stauts", only state, status`)
}
