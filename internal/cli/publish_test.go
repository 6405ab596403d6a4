package cli

import (
	"strings"
	"testing"
)

const powerShellFile = "\xff\xfe\"\x00\xe9\x00\"\x00"

func TestPublishDecodesAFileExceptAsBytes(t *testing.T) {
	for name, test := range map[string]struct{ file, format, want string }{
		"marked": {"\ufeff{}", "json", `"body": "{}", "bodyFormat": "JSON"`},
		"UTF-16": {powerShellFile, "text", `"body": "\"é\"", "bodyFormat": "TEXT"`},
		"bytes":  {powerShellFile, "Bytes", `"bodyBytes": "//4iAOkAIgA=", "bodyFormat": "BYTES"`},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, exchange{method: "PublishEvent", request: `{"connection": "environments/dev/connections/main", "topic": "t", ` + test.want + `}`,
				response: `{"success": true}`})
			run(t.Context(), test.file, "publish", "main", "t", "--format", test.format).want(t, 0, "published")
		})
	}
}

func TestAMadeUpMessageIsDecodedOnlyWhereItIsText(t *testing.T) {
	const binary, xml = "\xff\xfe\x00\x00\x01", "\ufeff<?xml version=\"1.0\"?><a/>"
	for file, want := range map[string]string{powerShellFile: `"é"`, "\ufeff{}": "{}", binary: binary, xml: xml} {
		if got, err := readBody("-", strings.NewReader(file)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v; want %q", file, got, err, want)
		}
	}
}
