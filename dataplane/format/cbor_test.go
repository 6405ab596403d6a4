package format_test

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/format"
)

// inMap is {"a": item}.
func inMap(item string) string { return unhex("a1 6161" + item) }

// Most items here are examples from RFC 8949.
func TestMapKeepsTypes(t *testing.T) {
	for item, json := range map[string]string{
		"1bffffffffffffffff": `18446744073709551615`, "c249010000000000000000": `18446744073709551616`, "3bffffffffffffffff": `-18446744073709551616`,
		"f93c00": `1.0`, "fb3ff199999999999a": `1.1`, "c482211896": `1.50`, "f6": `null`, "8301820203820405": `[1,[2,3],[4,5]]`,
	} {
		expectBody(t, format.Map, inMap(item), `{"a":`+json+`}`)
		expectValue(t, format.Map, `{"a":`+json+`}`, inMap(item))
	}
}

func TestMapReadsWhatJSONLacks(t *testing.T) {
	for item, json := range map[string]string{
		"4401020304": `"AQIDBA=="`, "c11a514b67b0": `"2013-03-21T20:04:00Z"`, "f97e00": `"NaN"`, "f7": `null`,
		"a201020304": `{"1":2,"3":4}`, "bf61610161629f0203ffff": `{"a":1,"b":[2,3]}`, "d8206161": `"a"`,
	} {
		expectBody(t, format.Map, inMap(item), `{"a":`+json+`}`)
	}
	expectBody(t, format.Map, unhex("d9d9f7 a0"), `{}`)
}

func TestMapSaysWhereItWentWrong(t *testing.T) {
	for value, want := range map[string]string{
		inMap("82 01"):                     "at byte 5: the message ends too early",
		inMap("82 01 1c 00"):               "at byte 5: invalid additional information",
		inMap("01 01"):                     "at byte 4",
		unhex("80"):                        "not a map",
		inMap("81 61ff"):                   "at a[0]: invalid UTF-8",
		inMap("a2 0101 613102"):            "at a: found duplicate map key",
		inMap("a1 8000"):                   "neither text nor an integer",
		inMap("c4 82 1a7fffffff 01"):       "more than 1000 digits",
		inMap("9b7fffffffffffffff"):        "exceeded max number of elements",
		inMap(strings.Repeat("81", 1<<16)): "exceeded max nested level",
	} {
		refuseValue(t, format.Map, value, want)
	}
	refuseBody(t, format.Map, `[1]`, "expected an object, and found an array")
}
