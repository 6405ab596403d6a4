//go:build integration && linux

package limits_test

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func list(element string, count int) string {
	return "[" + repeat(element+",", count-1) + element + "]"
}

func nested(open, end string, depth int) string { return repeat(open, depth) + repeat(end, depth) }

func condition(source string) string {
	return fmt.Sprintf("format: JSON\nfilter: {condition: %q}", source)
}

func nestedProtobuf(depth int) (value []byte) {
	for range depth {
		value = protowire.AppendBytes([]byte{0x0a}, value)
	}
	return value
}

const (
	avroNulls = `{"type": "array", "items": "null"}`
	// Backtracking doubles with each letter, and the lookahead keeps it from the linear engine.
	catastrophicSchema = `{"type": "string", "pattern": "^(?=a)(a+)+$"}`
)

var catastrophicValue = `"` + repeat("a", 60) + `!"`

func TestAMessagePastALimitBecomesADeadLetter(t *testing.T) {
	r := start(t)
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/refusal" {
			w.WriteHeader(http.StatusBadRequest)
		}
		for chunk, err := make([]byte, 64<<10), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	}))
	flow := func(id, steps string) string {
		return fmt.Sprintf("format: JSON\naction: {flow: {id: %s}}\n---\nkind: Flow\nid: %[1]s\nsteps: %s", id, steps)
	}
	const tooDeep, tooCostly = "nested more than 100 deep", "cost limit"
	long, deep := repeat("a", 4*mebibyte), nested("[", "]", 9000)
	for _, c := range []struct{ id, fields, value, cause string }{
		{"json-depth", "format: JSON", nested("[", "]", 5*mebibyte), "exceeded max depth"},
		{"xml-depth", "format: XML", nested("<a>", "</a>", mebibyte), tooDeep},
		{"xml-values", "format: XML", "<r>" + repeat("<a/>", 2*mebibyte) + "</r>", "more than 1000000 values"},
		{"xml-entities", "format: XML", `<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><r>&b;</r>`, "entity"},
		{"xml-size", "format: XML", "<r>" + repeat("a", 16*mebibyte) + "</r>", "16 MiB"},
		{"cbor-depth", "format: MAP", repeat("\xa1\x61a", mebibyte) + "\x00", "nested level"},
		{"cbor-count", "format: MAP", "\xa1\x61a\x9b\x00\xff\xff\xff\xff\xff\xff\xff", "number of elements"},
		{"avro-count", schema("nulls", "AVRO", avroNulls), string(binary.AppendVarint(nil, 1<<60)), "it stands for more than"},
		{"avro-length", schema("bytes", "AVRO", `"bytes"`), string(binary.AppendVarint(nil, 1<<60)), "ends too early"},
		{"avro-depth", schema("chain", "AVRO", `{"type": "record", "name": "R", "fields": [{"name": "r", "type": ["null", "R"]}]}`), repeat("\x02", mebibyte), tooDeep},
		{"protobuf-depth", schema("tree", "PROTOBUF", `syntax = "proto3"; message M { M m = 1; }`), string(nestedProtobuf(5000)), tooDeep},
		{"schema-pattern", schema("pattern", "JSON", catastrophicSchema), catastrophicValue, "too many steps"},
		{"schema-alternatives", schema("either", "JSON", `{"oneOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}`), nested("[", "]", 90), "too many steps"},
		{"loops", condition("value.all(a, value.all(b, a == b))"), list("0", 10_000), tooCostly},
		{"searches-in-a-loop", condition("value.a.all(a, !(a in value.b))"), `{"a": ` + list("0", 100_000) + `, "b": ` + list("1", 500_000) + "}", "10s"},
		{"long-list", condition("value.exists(a, a == 1)"), list("0", 16*mebibyte), "more than 1000000 values"},
		{"deep-comparison", condition("value[0] == value[1]"), "[" + deep + "," + deep + "]", tooDeep},
		{"own-pattern", condition("value[0].matches(value[1])"), `["` + long + `", "` + repeat("a?", 4000) + `b"]`, tooCostly},
		{"counted-pattern", condition("value.matches('a{1000}b')"), `"` + long + `"`, tooCostly},
		{"own-search", condition("value[0].indexOf(value[1]) > 0"), `["` + long + `", "` + long[:mebibyte] + `b"]`, tooCostly},
		{"fan-out", flow("each", `[{id: a, forEach: {items: value, steps: [{id: b, action: {http: {url: $TARGET}}}]}}]`), list("0", 10_001), "10000"},
		{"endless-refusal", "action: {http: {url: " + endless.URL + "/refusal}}", "a", "400"},
		{"endless-reply", flow("read", `[{id: a, action: {http: {url: "`+endless.URL+`"}}}, {id: b, action: {http: {url: $TARGET, body: steps.a.body}}}]`), "1", "over 1 MiB"},
		{"script-memory", `action: {script: {source: "function main() { for (const all = [];;) all.push('a'.repeat(1e6) + all.length) }"}}`, "a", "memory"},
	} {
		t.Run(c.id, func(t *testing.T) {
			t.Parallel()
			r.fill(t, c.id, 1, []byte(c.value))
			r.subscribe(t, c.id, c.fields)
			r.waitLetters(t, c.id, c.cause)
			r.waitDone(t, c.id)
		})
	}
	t.Cleanup(endless.Close)
	t.Run("neighbour", func(t *testing.T) { t.Parallel(); r.expectNeighbourGoesOn(t) })
}

func TestWhatOnlyLooksCostlyIsDelivered(t *testing.T) {
	r := start(t)
	for _, c := range []struct{ id, fields, value string }{
		{"nested-repeats", condition("!value.matches('^(a+)+$')"), `"` + repeat("a", 100_000) + `!"`},
		{"long-list", "format: JSON\nfilter: {fields: [{path: a, value: [1]}, {path: 'a[3]', value: 0}]}", `{"a": [` + repeat("0,", 5*mebibyte) + "1]}"},
		{"deepest", "format: XML", nested("<a>", "</a>", 99)},
	} {
		r.fill(t, c.id, 1, []byte(c.value))
		r.subscribe(t, c.id, c.fields)
		if r.waitDone(t, c.id); len(r.deliveries(c.id)) != 1 {
			t.Errorf("%s was not delivered: %v", c.id, r.Status(t, c.id))
		}
	}
}
