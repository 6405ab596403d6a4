package format_test

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func avro(t testing.TB, text string) format.Format { return unframed(t, v1.Format_AVRO, text) }

func logical(kind, name string) string { return `{"type":"` + kind + `","logicalType":"` + name + `"}` }

const money = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`

func TestAvroTypesArePlainJSON(t *testing.T) {
	for _, c := range []struct{ schema, datum, body string }{
		{`"null"`, "", `null`},
		{`"boolean"`, "01", `true`},
		{`"long"`, "ffffffffffffffffff01", `-9223372036854775808`},
		{`"float"`, "cdcccc3d", `0.1`},
		{`"double"`, "000000000000f0ff", `"-Infinity"`},
		{`"bytes"`, "04 00ff", `"AP8="`},
		{`{"type":"fixed","name":"F","size":2}`, "00ff", `"AP8="`},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, "02", `"B"`},
		{`["null","string"]`, "00", `null`},
		{`["null","string"]`, "02 02 61", `"a"`},
		{`["double","long"]`, "02 8280808080808020", `9007199254740993`},
		{`["int","double"]`, "02 000000000000f83f", `1.5`},
		{`["bytes","string"]`, "02 08 61626364", `"abcd"`},
		{`["string",` + logical("int", "date") + `]`, "02 02", `"1970-01-02"`},
		{`["string",` + logical("int", "date") + `]`, "00 02 61", `"a"`},
		{`[{"type":"record","name":"A","fields":[{"name":"a","type":"int"}]},{"type":"record","name":"B","fields":[{"name":"b","type":"int"}]}]`, "02 02", `{"b":1}`},
		{money, "04 0096", `1.50`},
		{money, "02 80", `-1.28`},
		{money, "02 ff", `-0.01`},
		{`{"type":"fixed","name":"D","size":4,"logicalType":"decimal","precision":9,"scale":0}`, "ffffff7f", `-129`},
		{logical("bytes", "big-decimal"), "08 04 0096 04", `1.50`},
		{logical("int", "date"), "01", `"1969-12-31"`},
		{logical("int", "time-millis"), "d20f", `"00:00:01.001"`},
		{logical("long", "time-micros"), "02", `"00:00:00.000001"`},
		{logical("long", "timestamp-millis"), "01", `"1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-micros"), "02", `"1970-01-01T00:00:00.000001Z"`},
		{logical("long", "timestamp-nanos"), "ffffffffffffffffff01", `"1677-09-21T00:12:43.145224192Z"`},
		{logical("long", "local-timestamp-millis"), "00", `"1970-01-01T00:00:00"`},
		{logical("long", "timestamp-millis"), "feffffffffffffffff01", `9223372036854775807`},
		{logical("long", "unheard-of"), "02", `1`},
		{logical("string", "date"), "02 61", `"a"`},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "123e4567e89b12d3a456426614174000", `"123e4567-e89b-12d3-a456-426614174000"`},
		{`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, "01000000 02000000 03000000", `{"months":1,"days":2,"milliseconds":3}`},
	} {
		f := avro(t, c.schema)
		expectBody(t, f, unhex(c.datum), c.body)
		expectValue(t, f, c.body, unhex(c.datum))
	}
}

func TestAvroReadsBlocksWithSizes(t *testing.T) {
	expectBody(t, avro(t, `{"type":"array","items":"int"}`), unhex("03 04 02 04  02 06  00"), `[1,2,3]`)
}

func TestAvroTakesOtherSpellings(t *testing.T) {
	expectValue(t, avro(t, money), `"1.5"`, unhex("04 0096"))
	expectValue(t, avro(t, `"long"`), `1.0e1`, unhex("14"))
	expectValue(t, avro(t, logical("long", "timestamp-millis")), `"1970-01-01T01:00:00+01:00"`, unhex("00"))
	expectValue(t, avro(t, logical("long", "timestamp-millis")), `1`, unhex("02"))
}

func TestAvroFillsInDefaults(t *testing.T) {
	f := avro(t, `{"type":"record","name":"R","fields":[
		{"name":"optional","type":["string","null"]},
		{"name":"big","type":"long","default":9007199254740993},
		{"name":"price","type":`+money+`,"default":"\u0000\u0096"},
		{"name":"day","type":[`+logical("int", "date")+`,"long"],"default":1},
		{"name":"inner","type":{"type":"record","name":"I","fields":[{"name":"a","type":"float","default":0.1},{"name":"b","type":"string"}]},"default":{"b":"x"}}]}`)
	expectBody(t, f, encode(t, f, `{}`), `{"optional":null,"big":9007199254740993,"price":1.50,"day":"1970-01-02","inner":{"a":0.1,"b":"x"}}`)
}

func TestAvroSaysWhereItWentWrong(t *testing.T) {
	f := avro(t, `{"type":"record","name":"Order","fields":[{"name":"items","type":{"type":"array","items":
		{"type":"record","name":"Item","fields":[{"name":"sku","type":"string"},{"name":"price","type":["null",`+money+`]}]}}}]}`)
	for datum, want := range map[string]string{
		"04 0261 00 0862":  "at items[1].sku: the message ends too early (byte 5 of the datum)",
		"02 0261 04":       "at items[0].price: the union has 2 choices, and no index 2",
		"02 02ff 00 00":    "at items[0].sku: the text is not UTF-8",
		"02 01":            "-1 is not a length",
		"00 00000007 0200": "if it has Confluent's framing, give the connection a schemaRegistry",
		"00 01":            "1 bytes are left over",
	} {
		refuseValue(t, f, unhex(datum), want)
	}
	for body, want := range map[string]string{
		`{}`:                                    "at items: it is missing, and has no default",
		`{"items":[],"items":[]}`:               "at items: it is given twice",
		`{"items":[{"skew":"a"}]}`:              "at items[0].skew: record Item has no such field",
		`{"items":[{"sku":1}]}`:                 "at items[0].sku: expected string, and found a number",
		`{"items":[{"sku":"a","price":true}]}`:  "at items[0].price: expected null or decimal, and found true",
		`{"items":[{"sku":"a","price":1.005}]}`: "more than 2 digits after the point",
		`{"items":[{"sku":"a","price":1000}]}`:  "more than 3 digits before the point",
	} {
		refuseBody(t, f, body, want)
	}
	refuseBody(t, avro(t, `"int"`), `2147483648`, "at most 32 bits")
	refuseBody(t, avro(t, `"long"`), `1.5`, "a whole number")
	refuseBody(t, avro(t, logical("string", "uuid")), `"x"`, "expected a uuid")
	refuseBody(t, avro(t, logical("long", "timestamp-millis")), `"2024-01-01T00:00:00.0001Z"`, "finer than")
	refuseBody(t, avro(t, logical("long", "timestamp-nanos")), `"2300-01-01T00:00:00Z"`, "outside the range")
}

func TestAvroBoundsWhatASmallMessageCanCost(t *testing.T) {
	refuseValue(t, avro(t, `{"type":"array","items":"null"}`), unhex("feffffffffffffff7f 00"), "bytes of JSON")
	refuseValue(t, avro(t, listAvro), strings.Repeat("\x02", 1<<20), "nested more than 100 deep")
	refuseValue(t, avro(t, logical("bytes", "big-decimal")), unhex("0e 02 01 feffffff0f"), "more than 1000 digits")

	// Both branches take each level, and only the innermost value shows that neither fits.
	twins := avro(t, `{"type":"record","name":"A","fields":[{"name":"x","type":["null","A",
		{"type":"record","name":"B","fields":[{"name":"x","type":["null","A","B"]}]}]}]}`)
	refuseBody(t, twins, strings.Repeat(`{"x":`, 90)+"1"+strings.Repeat("}", 90), "too many steps")
}

func BenchmarkAvroDecode(b *testing.B) {
	f := avro(b, exactAvro)
	value := []byte(encode(b, f, exact))
	for b.Loop() {
		if _, err := f.Decode(b.Context(), value); err != nil {
			b.Fatal(err)
		}
	}
}
