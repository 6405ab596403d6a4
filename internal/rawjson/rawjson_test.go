package rawjson_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/rawjson"
)

func FuzzFieldAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add([]byte(` {"a" : {"a":1,"b":[{},"a"]} , "b":[{}, "b", {"b":2}], "\u0063":"x,}", "e":{}, "d":1,"d":null } `))
	f.Add([]byte(`{"\u0061":1,"\u0062":2}`))
	f.Add([]byte(`{"a":1,"b":"\\\\","c\"":"\\\"}","":[],"\u0061":2}`))
	f.Add([]byte(`{"a":1,"b":{"a":2},"":3,"a":4}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want map[string]json.RawMessage
		if !utf8.Valid(text) || json.Unmarshal(text, &want) != nil {
			return
		}
		members := rawjson.AppendMembers(nil, rawjson.Of(text))
		for name, value := range want {
			if got := members.Field(name); !bytes.Equal(got, value) {
				t.Errorf("the member %q of %s is %s, want %s", name, text, got, value)
			}
			if got := rawjson.Field(rawjson.Of(text), name); !bytes.Equal(got, value) {
				t.Errorf("%q of %s is %s, want %s", name, text, got, value)
			}
		}
		if got := rawjson.Field(rawjson.Of(text), "absent"); !bytes.Equal(got, want["absent"]) {
			t.Errorf("an absent field is %s", got)
		}
	})
}

func TestEachYieldsWhatElementsAndFieldsHold(t *testing.T) {
	for _, text := range []string{`[]`, `[ ]`, `{ }`, `7`, `[1]`, ` [ null , "],\"" ,[ [] ],{"a":[1]} ] `, `{ "a" : null , "\u0062":{"c":"}"},"a":[1, 2] }`} {
		v := rawjson.Of([]byte(text))
		if got, want := fmt.Sprintf("%q", slices.Collect(rawjson.Each(v))), fmt.Sprintf("%q", rawjson.Elements(v)); got != want {
			t.Errorf("%s has the elements %s, want %s", text, got, want)
		}
		if got, want := fmt.Sprintf("%q", maps.Collect(rawjson.EachField(v))), fmt.Sprintf("%q", rawjson.Fields(v)); got != want {
			t.Errorf("%s has the fields %s, want %s", text, got, want)
		}
	}
}
