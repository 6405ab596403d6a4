package format_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func FuzzJSONCheckAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":`, ``, ` `, `{"a":[1,2.5e3,"x\u00e9",null]} `, `{} {}`, "\"\xff\"", `01`, `"\x"`, "\"\t\"", `[1,]`, `{"a":1,}`, `-`, `1.`, `nul`, `"\u12"`,
		strings.Repeat("[", 1_000_000), "[" + strings.Repeat("[],", 20_000) + "1]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if err, want := format.CheckJSON(value), json.Valid(value) && utf8.Valid(value); (err == nil) != want {
			t.Errorf("%.100q: got %v, want valid to be %v", value, err, want)
		}
	})
}

func FuzzAnyBytesMakeAJSONString(f *testing.F) {
	f.Add("5\" \\ <b>\x00\xff\u2028 and more than eight bytes")
	f.Fuzz(func(t *testing.T, text string) {
		var back string
		encoded := format.AppendString(nil, text)
		if err := json.Unmarshal(encoded, &back); err != nil || !utf8.Valid(encoded) || utf8.ValidString(text) && back != text {
			t.Errorf("%q became %s: %v", text, encoded, err)
		}
	})
}

func TestJSONNamesACharacterThatLooksLikeAnother(t *testing.T) {
	refuseBody(t, format.JSON, `{“a”: 1}`, "at byte 2: it has a curly quote")
	refuseBody(t, format.JSON, "{\"a\":\u00a01}", "at byte 6: it has a no-break space")
	refuseValue(t, format.JSON, "[\ufeff]", "at byte 2: it has a byte order mark")
}

func TestJSONAfterAByteOrderMarkIsRead(t *testing.T) {
	expectBody(t, format.JSON, "\ufeff{}", "{}")
	expectBody(t, unframed(t, v1.Format_JSON, exactSchema), "\ufeff"+exact, exact)
	expectBody(t, framed(t, v1.Format_JSON, exactSchema, ""), "\x00\x00\x00\x00\x07\ufeff"+exact, exact)
	expectBody(t, format.XML, "\ufeff<a/>", `{"a":""}`)
	for _, f := range []format.Format{format.JSON, unframed(t, v1.Format_JSON, exactSchema)} {
		if value := encode(t, f, "\ufeff"+exact); value != exact {
			t.Errorf("it is published as %q", value)
		}
	}
}
