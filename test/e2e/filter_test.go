package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestAFilterFromAManifestDropsCountsAndNeverDropsOnAnError(t *testing.T) {
	r := standalone(t, 1)
	apply := r.server.Command("apply", "-f", "-")
	apply.Stdin = fmt.Sprintf(`
kind: Subscription
id: s
connection: main
topic: payments
enabled: true
filter:
  match: any
  fields:
    - {path: id, value: 9007199254740993}
    - {path: data, value: {code: 007, open: no, closed: null}}
  condition: value.amount > 1000 && !headers.exists(h, h.key == "test")
action: {http: {url: %q}}
`, r.target.URL)
	testenv.ExpectResult(t, apply.Run(t), 0, "created")
	apply.Stdin = r.server.CLI(t, "get", "subscription", "s", "-o", "yaml").Stdout
	testenv.ExpectResult(t, apply.Run(t), 0, "unchanged")

	const byID, byData = `{"id":9007199254740993,"amount":1001}`, `{"data":{"code":"007","open":"no","closed":null,"more":1},"amount":1e4}`
	r.produce(byID, `{"id":9007199254740992,"amount":1001}`, `{"id":9007199254740993}`, `{"id":9007199254740993,"amount":"lots"}`, `not JSON`, byData)
	r.kafka.Produce(t, topic, &kgo.Record{}, &kgo.Record{Value: []byte(byID), Headers: []kgo.RecordHeader{{Key: "test"}}})
	r.expectBodies(byID, byData)
	letters := r.kafka.Read(t, deadLetter)
	if len(letters) != 2 || !strings.Contains(header(letters[0], "millrace.error"), "no such overload") || !strings.Contains(header(letters[1], "millrace.error"), "not valid JSON") {
		t.Errorf("the dead letters are %v", letters)
	}
	if got := r.WaitCaughtUp(t, "s").GetPartitions()[0].GetFiltered(); got != 4 {
		t.Errorf("%d are counted as filtered", got)
	}
}

func TestAFilterOverRESTKeepsItsDigitsAndIsCheckedWhenSaved(t *testing.T) {
	r := standalone(t, 1)
	r.define()
	r.expectREST("PATCH", "/subscriptions/s", `{"filter":{"condition":"value.a >"}}`, 400, "subscription.filter.condition", "column 10")
	r.expectREST("PATCH", "/subscriptions/s", `{"filter":{"fields":[{"path":"id","value":9007199254740993},{"path":"n","value":1}]}}`, 200,
		`"valueJson":"9007199254740993"`, `"value":1`)
}

func TestDroppedMessagesTakeNoPlaceInABatchAndNoTokenOfTheRate(t *testing.T) {
	r := standalone(t, 1, "--buffer-mib", "1")
	r.sub.Filter, r.sub.RateLimit = &v1.Filter{Condition: `key == "k7"`}, new(20.0)
	r.sub.Batch = &v1.Batch{MaxMessages: new(int32(50))}
	r.produceKeyed(20_000, 100, 1)
	r.Define(t, testenv.Subscription("s", r.sub))
	r.settle()
	next := int64(7)
	for _, d := range r.target.Deliveries() {
		var events []batchEvent
		testenv.Must(t, "reading a batch", json.Unmarshal(d.Body, &events))
		for _, e := range events {
			if e.Offset != next {
				t.Fatalf("offset %d came, want %d", e.Offset, next)
			}
			next += 100
		}
	}
	if next != 20_007 {
		t.Errorf("offset %d never came", next)
	}
}

func TestAnOldFilterDropsNothingWhileItsLastRunFinishes(t *testing.T) {
	r, g := standalone(t, 1), newGate()
	r.target.Answer(g.hold)
	r.sub.Filter = &v1.Filter{Condition: `text == "old"`}
	r.define()
	r.produce("old")
	g.expect(t, 1)
	r.sub.Filter = nil
	r.define()
	r.produce("new")
	g.expect(t, 1)
	close(g.opened)
	r.expectBodies("old", "new")
}

func TestDisablingStopsABadFilter(t *testing.T) {
	r := standalone(t, 1)
	r.sub.Filter = &v1.Filter{Condition: `value > "text"`}
	const count = 50_000
	r.produceKeyed(count, 1, 1)
	r.define()
	r.kafka.WaitRecords(t, deadLetter, 1)
	r.Disable(t, "s")
	if lag := r.Status(t, "s").GetLag().GetValue(); lag == 0 || int(lag)+len(r.kafka.Read(t, deadLetter)) != count {
		t.Errorf("%d of %d messages are left", lag, count)
	}
}
