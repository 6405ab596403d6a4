//go:build integration && linux

package limits_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

// largeManifest repeats the unit up to 30 MB, with a number in the place of each @.
func largeManifest(head, unit, tail string) string {
	var text strings.Builder
	text.WriteString(head)
	for i := 0; text.Len() < 30_000_000; i++ {
		text.WriteString(strings.ReplaceAll(unit, "@", strconv.Itoa(i)))
	}
	return text.String() + tail
}

func TestALargeManifestIsReadOrRefusedInModestMemory(t *testing.T) {
	// The client dies if it passes the cap, which counts the address space that Go has reserved for its heap.
	self, err := os.Executable()
	testenv.Must(t, "find the test binary", err)
	capped := filepath.Join(t.TempDir(), "millrace")
	script := fmt.Sprintf("#!/bin/sh\nulimit -d %d\nexec %q \"$@\"\n", 768*mebibyte/1024, self)
	testenv.Must(t, "write the script", os.WriteFile(capped, []byte(script), 0o700))

	// A manifest that was read whole gets as far as the call, for which there is no server.
	const read, oneDocument = "cannot reach Millrace", "has more than 500000 values; give each resource a document"
	description := strings.Repeat("Opens a case for each payment. ", 8)
	for name, c := range map[string]struct{ head, unit, tail, want string }{
		"an export": {unit: "---\nkind: Subscription\nid: s@\nconnection: main\ntopic: payments-@\ndescription: " + description +
			"\naction:\n  http:\n    url: https://cases.example.com/@\n", want: read},
		"an export as JSON": {head: "[", unit: `{"kind":"Subscription","id":"s@","connection":"main","topic":"payments-@","description":"` + description + "\"},\n", tail: "null]", want: read},
		"one long list":     {head: "kind: Connection\nid: c\nbrokers: [", unit: "a,", tail: "a]", want: oneDocument},
		"one in JSON":       {head: `{"kind":"Connection","id":"c","brokers":[`, unit: "1,", tail: "1]}", want: oneDocument},
		"tiny resources":    {unit: "---\nkind: Flow\nid: f@\n", want: "apply them in parts"},
		"faults":            {unit: "---\na: b\n", want: "the rest was not read"},
	} {
		result := testenv.Command{
			Binary: capped, Args: []string{"apply", "-f", "-", "--server", "http://" + testenv.FreeAddr(t)}, Stdin: largeManifest(c.head, c.unit, c.tail),
		}.Run(t)
		if !strings.Contains(result.Stderr, c.want) {
			t.Errorf("%s: it exits with %d after %.500s", name, result.ExitCode, result.Stderr)
		}
	}
}
