package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (r *rig) schema(id string) *v1.Schema {
	r.t.Helper()
	s, err := r.GetSchema(r.t.Context(), &v1.GetSchemaRequest{Name: testenv.Dev + "/schemas/" + id})
	testenv.Must(r.t, "get the schema", err)
	return s
}

func (r *rig) expectRefusal(part string, resources ...*v1.Resource) {
	r.t.Helper()
	_, err := r.Apply(r.t.Context(), &v1.ApplyRequest{Parent: testenv.Dev, Resources: resources})
	testenv.ExpectError(r.t, err, codes.InvalidArgument, part)
}

func TestASubscriptionFollowsItsSchemaUnlessPinned(t *testing.T) {
	r := standalone(t, 1)
	order := testenv.Schema("order", v1.Format_AVRO, `{"type":"record","name":"Order","fields":[{"name":"payment","type":"Payment"}]}`,
		&v1.Schema_Reference{Name: "Payment", Id: "payment"})
	r.sub.Format, r.sub.Schema = v1.Format_AVRO.Enum(), byID("order")
	// Each comes before what it needs.
	r.Define(t, testenv.Subscription("s", r.sub), order, testenv.Schema("payment", v1.Format_AVRO, paymentV1))
	r.produce("\x02")
	r.expectBodies(`{"payment":{"id":1}}`)

	before := r.schema("order")
	r.Define(t, order)
	r.Define(t, testenv.Schema("payment", v1.Format_AVRO, paymentV2))
	if after := r.schema("order"); !proto.Equal(after, before) {
		t.Errorf("the schema went from %v to %v", before, after)
	}
	r.expectRefusal(`version 2 of schema "order" would misread messages written with version 1: set schema.version`, order)
	r.sub.Schema.Version = new(int32(1))
	r.Define(t, order, testenv.Subscription("s", r.sub))
	r.sub.Schema.Version = nil
	r.define()
	if got := r.schema("order"); got.GetVersion() != 2 || got.GetVersions()[1].GetReferences()[0].GetVersion() != 2 {
		t.Errorf("got %v", got)
	}
	r.publishWith(true, "offset 1", `{"payment":{"id":2}}`, "--format", "avro", "--schema", "order")
	r.expectBodies(`{"payment":{"id":1}}`, `{"payment":{"note":null,"id":2}}`)

	r.sub.Schema.Version = new(int32(1))
	r.define()
	r.publishWith(true, "offset 2", `{"payment":{"id":3}}`, "--format", "avro", "--schema", "order", "--schema-version", "1")
	r.expectBodies(`{"payment":{"id":1}}`, `{"payment":{"note":null,"id":2}}`, `{"payment":{"id":3}}`)

	for id, user := range map[string]string{"order": `subscription "s"`, "payment": `schema "order"`} {
		_, err := r.DeleteSchema(t.Context(), &v1.DeleteSchemaRequest{Name: testenv.Dev + "/schemas/" + id})
		testenv.ExpectError(t, err, codes.FailedPrecondition, "is used by "+user)
	}
}

func TestSchemasAndTheirUsesAreCheckedWhenSaved(t *testing.T) {
	r := standalone(t, 1)
	use := func(format v1.Format_Value, ref *v1.SchemaRef) *v1.Resource {
		sub := proto.CloneOf(r.sub)
		sub.Format, sub.Schema, sub.Enabled = &format, ref, new(false)
		return testenv.Subscription("s", sub)
	}
	proto3 := func(text string) *v1.Resource {
		return testenv.Schema("p", v1.Format_PROTOBUF, `syntax = "proto3"; `+text)
	}
	r.Define(t, testenv.Schema("a", v1.Format_AVRO, paymentV1), proto3("message M {}"),
		testenv.Schema("b", v1.Format_AVRO, `["Payment"]`, &v1.Schema_Reference{Name: "Payment", Id: "a"}))
	pinned, named := byID("a"), byID("p")
	pinned.Version, named.Message = new(int32(2)), "N"
	keyed := use(v1.Format_TEXT, nil)
	keyed.GetSubscription().KeyFormat = v1.Format_PROTOBUF.Enum()
	for want, resource := range map[string]*v1.Resource{
		"schema.text: is not a valid AVRO schema":              testenv.Schema("x", v1.Format_AVRO, `"strong"`),
		"schema.format: must be AVRO, PROTOBUF or JSON":        testenv.Schema("x", v1.Format_XML, `<x/>`),
		"schema.format: is AVRO, and cannot be changed":        testenv.Schema("a", v1.Format_JSON, `{}`),
		`references[0]: schema "gone" does not exist`:          testenv.Schema("x", v1.Format_AVRO, `"G"`, &v1.Schema_Reference{Name: "G", Id: "gone"}),
		`references[0]: schema "b" leads back`:                 testenv.Schema("a", v1.Format_AVRO, `"int"`, &v1.Schema_Reference{Name: "B", Id: "b"}),
		`.schema: connection "main" has no schemaRegistry`:     use(v1.Format_AVRO, nil),
		`.keySchema: connection "main" has no schemaRegistry`:  keyed,
		"has no schemaRegistry to find the JSON schema in":     use(v1.Format_JSON, bySubject("x")),
		"schema: has no effect with the format XML":            use(v1.Format_XML, byID("a")),
		`schema.id: schema "gone" does not exist`:              use(v1.Format_AVRO, byID("gone")),
		`schema: schema "a" has the format AVRO, not PROTOBUF`: use(v1.Format_PROTOBUF, byID("a")),
		`schema: schema "a" has no version 2: its latest is 1`: use(v1.Format_AVRO, pinned),
		`schema: the schema declares no message "N"`:           use(v1.Format_PROTOBUF, named),
	} {
		r.expectRefusal(want, resource)
	}

	// What a subscription needs cannot be taken away from under it.
	named.Message = "M"
	r.Define(t, use(v1.Format_PROTOBUF, named))
	r.expectRefusal(`schema.text: subscription "s" needs it as it was`, proto3("message N {}"))
	r.useRegistry(v1.Format_AVRO)
	r.Define(t, use(v1.Format_AVRO, nil))
	r.expectRefusal(`schemaRegistry: subscription "s" needs it as it was`, r.connectionWith(nil))
}

func TestSchemasOverREST(t *testing.T) {
	r := standalone(t, 1)
	const all = "/v1/environments/dev/schemas"
	for _, step := range []struct{ method, path, body, want string }{
		{http.MethodPost, all + "?schemaId=n", `{"format":"AVRO","text":"\"int\"","version":9}`, `"version":1`},
		{http.MethodPatch, all + "/n", `{"text":"\"long\""}`, `"version":2`},
		{http.MethodPatch, all + "/n", `{"description":"a number"}`, `"version":2`},
		{http.MethodGet, all + "/n", "", `"text":"\"int\""`},
		{http.MethodGet, all, "", `"text":"\"long\""`},
		{http.MethodDelete, all + "/n", "", "{}"},
	} {
		if status, answer := r.REST(t, step.method, step.path, step.body); status != http.StatusOK || !strings.Contains(strings.Join(strings.Fields(answer), ""), step.want) {
			t.Errorf("%s %s: got %d %s, want %s", step.method, step.path, status, answer, step.want)
		}
	}
}

func TestLargeSchemasStayListableAndBounded(t *testing.T) {
	r := standalone(t, 1)
	large := func(id string, n int) *v1.Resource {
		return testenv.Schema(id, v1.Format_AVRO, `"int"`+strings.Repeat(" ", 250<<10+n))
	}
	for i := range 18 {
		r.Define(t, large(fmt.Sprint("s", i), 0))
	}
	if got := r.server.CLI(t, "get", "schemas"); strings.Count(got.Stdout, "AVRO") != 18 {
		t.Errorf("got %+v", got)
	}
	r.Define(t, large("s0", 1))
	r.Define(t, large("s0", 2))
	r.expectRefusal("its 3 versions over 1024 KiB", large("s0", 3))
}

func TestTheAvroExample(t *testing.T) {
	r := standalone(t, 1)
	example, err := filepath.Abs("../../examples/avro-orders.yaml")
	testenv.Must(t, "find the example", err)
	run := func(want string, args ...string) string {
		t.Helper()
		result := r.server.CLI(t, args...)
		if result.ExitCode != 0 || !strings.Contains(result.Stdout, want) {
			t.Fatalf("%q: got %+v, want %q", args, result, want)
		}
		return result.Stdout
	}
	run("schema/order created", "apply", "-f", example)
	printed := filepath.Join(t.TempDir(), "printed.yaml")
	testenv.Must(t, "save it", os.WriteFile(printed, []byte(run("versions:", "get", "schema", "order", "-o", "yaml")), 0o600))
	run("schema/order unchanged", "apply", "-f", printed)

	r.sub.Format, r.sub.Schema = v1.Format_AVRO.Enum(), byID("order")
	r.sub.Filter = &v1.Filter{Condition: "value.total.amount > 1000"}
	r.define()
	body := `{"id":"123e4567-e89b-12d3-a456-426614174000","placed":"2024-01-31T17:30:00.000001Z","due":"2024-02-29","total":{"amount":1200.50,"currency":"EUR"},"note":"gift"}`
	r.publishWith(true, "offset 0", body, "--format", "avro", "--schema", "order")
	r.publishWith(true, "offset 1", strings.Replace(body, "1200.50", "999.99", 1), "--format", "avro", "--schema", "order")
	r.expectBodies(body)
	run("deleted", "delete", "subscription", "s")
	run("schema/money deleted", "delete", "-f", example)
}
