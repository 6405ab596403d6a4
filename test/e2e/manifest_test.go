package e2e_test

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestAManifestAsPeopleTypeItChangesNothingAfterTheCleanOne(t *testing.T) {
	r := standalone(t, 1)
	apply := r.server.Command("apply", "-f", "-")
	apply.Stdin = `[
		{"kind": "Connection", "id": "one", "brokers": ["127.0.0.1:1", "127.0.0.1:2"]},
		{"kind": "Connection", "id": "two", "brokers": ["127.0.0.1:1"]},
		{"kind": "Subscription", "id": "s", "connection": "main", "topic": "2024", "groupId": "007", "description": "no",
		 "filter": {"fields": [{"path": "open", "value": "no"}]}, "action": {"http": {"url": "http://127.0.0.1:3"}}}]`
	testenv.ExpectResult(t, apply.Run(t), 0, "created")

	apply.Stdin = "\ufeff" + strings.ReplaceAll(`kind: Connection
id: one
brokers: "127.0.0.1:1, 127.0.0.1:2"
---
kind: Connection
id: two
brokers: PLAINTEXT://127.0.0.1:1
---
kind: Subscription
id: s
connection: main
topic: 2024
groupId: 007
description: &word no
filter: {fields: [{path: open, value: *word}]}
action: {http: {url: "http://127.0.0.1:3"}}
---
`, "\n", "\r\n")
	if result := apply.Run(t); result.ExitCode != 0 || strings.Count(result.Stdout, " unchanged\n") != 3 {
		t.Errorf("got %+v, want all three unchanged", result)
	}
}
