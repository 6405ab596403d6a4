package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// applySubscriptions applies one for each id, which reads the topic from its start. Its text is YAML in braces, without them.
func (r *rig) applySubscriptions(before string, subscriptions map[string]string) {
	r.t.Helper()
	command := r.server.Command("apply", "-f", "-")
	command.Stdin = before
	for id, fields := range subscriptions {
		command.Stdin += fmt.Sprintf("\n---\n{kind: Subscription, id: %s, connection: main, topic: payments, enabled: true, startFrom: EARLIEST, %s}", id, fields)
	}
	if result := command.Run(r.t); result.ExitCode != 0 {
		r.t.Fatal(result.Stderr)
	}
}

func (r *rig) expectRecord(topic, key, value string) *kgo.Record {
	r.t.Helper()
	record := r.kafka.WaitRecords(r.t, topic, 1)[0]
	if string(record.Key) != key || string(record.Value) != value {
		r.t.Errorf("%s got the key %x and the value %x, want %x and %x", topic, record.Key, record.Value, key, value)
	}
	return record
}

func TestAValueKeepsItsTypeAsFarAsTheAction(t *testing.T) {
	r := standalone(t, 1)
	const fields = `"fields":[{"name":"blob","type":"bytes"}]`
	r.Define(t, testenv.Schema("events", v1.Format_AVRO, `[{"type":"record","name":"shop.Placed",`+fields+`},{"type":"record","name":"shop.Cancelled",`+fields+`}]`))
	for _, name := range []string{"same", "mapped", "bytes", "through-flow", "notes"} {
		r.kafka.CreateTopic(t, name, 1)
	}
	const placed, cancelled = "\x00\x02\x01", "\x02\x06\x00\xff\x10"
	r.produce(placed, cancelled)

	const read = `format: AVRO, schema: {id: events}, filter: {condition: 'recordName(value) == "shop.Cancelled"'}, `
	const write = `bodyFormat: AVRO, schema: {id: events}`
	r.applySubscriptions(`
kind: Flow
id: first
inputs: [{name: events, type: LIST}]
output: input.events[0]
steps: [{id: note, action: {publish: {topic: notes}}}]
---
kind: Flow
id: relay
inputs: [{name: event, type: OBJECT}]
steps:
  - {id: chosen, action: {flow: {id: first, inputs: {events: "[input.event]"}}}}
  - id: each
    forEach:
      items: "[steps.chosen]"
      steps: [{id: send, action: {publish: {topic: through-flow, key: item.blob, body: item, `+write+`}}}]
`, map[string]string{
		"same":   read + `action: {publish: {topic: same, ` + write + `}}`,
		"mapped": read + `action: {publish: {topic: mapped, body: '{recordName(value): {"blob": b"a"}}', ` + write + `}}`,
		"bytes":  read + `action: {publish: {topic: bytes, key: value.blob, body: '{"name": recordName(value), "blob": value.blob}'}}`,
		"flow":   read + `action: {flow: {id: relay, inputs: {event: value}}}`,
		"http":   read + `action: {http: {url: "` + r.target.URL + `", body: value.blob, headers: {Content-Type: application/octet-stream}}}`,
	})
	r.expectRecord("same", "", cancelled)
	r.expectRecord("mapped", "", "\x02\x02a")
	r.expectRecord("bytes", "\x00\xff\x10", `{"blob":"AP8Q","name":"shop.Cancelled"}`)
	r.expectRecord("through-flow", "\x00\xff\x10", cancelled)
	if body := string(r.target.Wait(t, 1)[0].Body); body != "\x00\xff\x10" {
		t.Errorf("the target got %q", body)
	}
}

func TestABinaryKeyKeepsItsBytes(t *testing.T) {
	r := standalone(t, 1)
	const key = "\x00\x00\x00\x00\x00\x00\x04\xd2"
	for _, name := range []string{"copied", "narrowed", "digits"} {
		r.kafka.CreateTopic(t, name, 1)
	}
	if result := r.server.CLI(t, "publish", "main", topic, "--key", "1234", "--key-format", "int64", "--body", "{}"); result.ExitCode != 0 {
		t.Fatal(result.Stderr)
	}
	r.expectRecord(topic, key, "{}")

	byNumber := testenv.StartTarget(t)
	r.applySubscriptions("", map[string]string{
		"s":        `action: {http: {url: "` + r.target.URL + `/${key}"}}`,
		"whole":    `action: {http: {url: "` + r.target.URL + `", wholeEvent: true}}`,
		"number":   `keyFormat: INT64, filter: {condition: key > 1000}, action: {http: {url: "` + byNumber.URL + `/${key}", body: key + 1}}`,
		"copied":   `action: {publish: {topic: copied, key: key, headers: {was: "${key}"}}}`,
		"narrowed": `keyFormat: INT64, action: {publish: {topic: narrowed, keyFormat: INT32}}`,
		"digits":   `keyFormat: INT64, action: {publish: {topic: digits, keyFormat: TEXT}}`,
	})
	r.expectLetters("set keyFormat to INT32, INT64 or BYTES")
	var whole struct{ KeyBytes []byte }
	body := r.target.Wait(t, 1)[0].Body
	if err := json.Unmarshal(body, &whole); err != nil || string(whole.KeyBytes) != key {
		t.Errorf("the whole event is %s", body)
	}
	if got := byNumber.Wait(t, 1)[0]; string(got.Body) != "1235" || got.Header.Get("Millrace-Key") != "1234" {
		t.Errorf("under INT64, the target got %s with %v", got.Body, got.Header)
	}
	if headers := r.expectRecord("copied", key, "{}").Headers; len(headers) != 1 || string(headers[0].Value) != key {
		t.Errorf("the headers are %q", headers)
	}
	r.expectRecord("narrowed", key[4:], "{}")
	r.expectRecord("digits", "1234", "{}")

	for want, args := range map[string][]string{
		"1234":  {"peek", "--connection", "main", "--topic", topic, "--key-format", "int64"},
		`\xd2`:  {"peek", "--connection", "main", "--topic", topic},
		"/4321": {"test", "subscription", "number", "--key", "4321", "-m", "{}"},
	} {
		if result := r.server.CLI(t, args...); result.ExitCode != 0 || !strings.Contains(result.Stdout, want) {
			t.Errorf("%s printed %q and %q, want %s", args, result.Stdout, result.Stderr, want)
		}
	}
}

func TestAnErrorHandlerHearsOfBytesThatCannotBeDecoded(t *testing.T) {
	r := standalone(t, 1)
	r.kafka.Produce(t, topic, &kgo.Record{Key: []byte("\x00\x00\x04\xd2"), Value: []byte("a\xff")}, &kgo.Record{Key: []byte("\xd2"), Value: []byte("{}")})
	r.applySubscriptions("", map[string]string{
		"s": `format: JSON, keyFormat: INT32, action: {http: {url: "` + r.target.URL + `"}}, onError: {http: {url: "` + r.target.URL + `", body: "[key, text, payload]"}}`,
	})
	got := testenv.Bodies(r.target.Wait(t, 2))
	slices.Sort(got)
	if want := []string{`["\\xd2","{}","e30="]`, "[1234,\"a\uFFFD\",\"Yf8=\"]"}; !slices.Equal(got, want) {
		t.Errorf("the handler got %q, want %q", got, want)
	}
}
