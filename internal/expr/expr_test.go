package expr_test

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/expr"
)

func TestConditions(t *testing.T) {
	event := &expr.Event{
		Value: []byte(`{"id":9007199254740993,"big":18446744073709551615,"amount":1200.5,"name":"5\" disk","none":null,"scaled":9007199254740993.00,"items":[{"n":1},{"n":2}],` +
			`"many":[` + strings.Repeat("1,", 3000) + `1]}`),
		Text: []byte("hi"), Payload: []byte("hi"), Key: func() []byte { return []byte(`"k"`) }, ID: func() string { return "1-2-x" },
		Headers: func(yield func(_, _ []byte) bool) { _ = yield([]byte("h"), []byte("1")) && yield([]byte("h"), nil) },
		Topic:   "payments", Partition: 1, Offset: 2, Attempt: 1, Timestamp: 1500, TimestampType: "CreateTime", Brokers: []string{"b:1"},
	}
	for source, want := range map[string]string{
		`value.amount > 1000 && value.name == '5" disk'`:                                 "true",
		`value.id == 9007199254740993 && value.id != 9007199254740992`:                   "true",
		`value.big == 18446744073709551615u`:                                             "true",
		`value.items.exists(i, i.n == 2.0) && value.items[0] == {"n": 1}`:                "true",
		`value.none == null && has(value.none) && !has(value.absent)`:                    "true",
		`key == "k" && text == "hi" && payload == "aGk=" && id == "1-2-x"`:               "true",
		`headers.map(h, h.value) == ["1", null] && headers[0].key == "h"`:                "true",
		`topic == "payments" && partition == 1 && offset == 2 && brokers == ["b:1"]`:     "true",
		`timestamp > timestamp("1970-01-01T00:00:01Z") && timestampType == "CreateTime"`: "true",
		`value.absent > 1 || value.amount > 1`:                                           "true",
		`value.?absent.orValue(0) == 0 && size(vars) == 0`:                               "true",
		`value.absent > 1`: "false", `!(value.absent.deeper == 1)`: "false", `value.none.x == 1`: "false", `value.items[5].n == 1`: "false",
		`value.items.exists(i, i.absent == 1)`: "false", `vars.absent == ""`: "false",
		`value.absent > 1 || value.name > 1`: "no such overload", `value.items.exists(i, (i.n == 1 ? i.absent : "x") > dyn(5))`: "no such overload",
		`value.scaled == 9007199254740993 && value.scaled != 9007199254740992 && "id" in value && size(value) == 8`: "true",
		`value.name > 1`: "no such overload", `value.items[0].n / 0 == 1`: "division by zero", `value.name`: "must give true or false",
		`!has(value.absent) && int(value.name) == 1`:       "conversion error",
		`value.many.all(a, value.many.all(b, a + b == 2))`: "cost limit",
	} {
		condition, err := expr.NewCondition(source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		holds, err := condition.Holds(event)
		got := map[bool]string{true: "true", false: "false"}[holds]
		if err != nil {
			got = err.Error()
		}
		if got != want && (err == nil || want == "true" || want == "false" || !strings.Contains(got, want)) {
			t.Errorf("%s gives %s, want %s", source, got, want)
		}
		if condition.ReadsValue != (strings.HasPrefix(source, "value") || strings.Contains(source, "(value")) {
			t.Errorf("%s: ReadsValue is %v", source, condition.ReadsValue)
		}
	}
}

func TestANameWithALeadingDotIsNotOverlooked(t *testing.T) {
	if c, err := expr.NewCondition(`.value.a == 1`); err != nil || !c.ReadsValue {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := expr.NewCondition(`[1].exists(value, .value.a == 1)`); err == nil || !strings.Contains(err.Error(), "give the loop's variable another") {
		t.Errorf("behind a loop's variable: %v", err)
	}
}
