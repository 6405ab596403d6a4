package expr_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/expr"
)

const hard = `{"id":9007199254740993,"rate":0.1000000000000000055,"tenth":0.1,"price":1.50,"none":null,
	"name":"5\" disk \\ <b>","items":[{"p":2.10},{"p":1e400}],"list":[1.10,2]}`

var scope = expr.Scope{Locals: expr.Locals{"input": {"n"}, "item": nil}, Secrets: map[string]string{"key": `s"3`}}

func sample() *expr.Event {
	var locals *expr.Local
	return &expr.Event{
		Value: []byte(hard), Text: []byte("t"), Timestamp: 1500, Vars: map[string]string{"A": "a"},
		Locals: locals.With("input", []byte(`{"n":3.00}`)).With("item", []byte("0.50")),
	}
}

func TestAValueThatIsPassedOnKeepsItsDigits(t *testing.T) {
	for source, want := range map[string]string{
		`value.id`:     `9007199254740993`,
		`value.id + 1`: `9007199254740994`,
		`{"a": value.rate, "b": value.tenth, "c": 0.1}`:                           `{"a":0.1000000000000000055,"b":0.1,"c":0.1}`,
		`[value["price"], value.list[0], input.n, item]`:                          `[1.50,1.10,3.00,0.50]`,
		`value.price > 1 ? value.price : 0`:                                       `1.50`,
		`value.items.map(i, {"p": i.p})`:                                          `[{"p":2.10},{"p":1e400}]`,
		`value.items.filter(item, item.p < 3).map(item, item)`:                    `[{"p":2.10}]`,
		`[value.price, value.tenth].filter(n, n > 1.0)`:                           `[1.50]`,
		`{?"a": value.?price, ?"b": value.?absent.x}`:                             `{"a":1.50}`,
		`[value.?price.orValue(0), value.?absent.orValue(7)]`:                     `[1.50,7]`,
		`value.list + [value.price]`:                                              `[1.10,2,1.50]`,
		`value.list.filter(n, n > 1).map(n, [n, double(n) * 2.0])`:                `[[1.10,2.2],[2,4]]`,
		`value.list + value.list + value.list.map(n, n + n)`:                      `[1.10,2,1.10,2,2.2,4]`,
		`value.items.map(i, {"p": [i.p]}).filter(o, o.p[0] < 3.0).map(o, o.p)`:    `[[2.10]]`,
		`value.list.map(n, value.list.filter(m, m == n && [n].exists(n, n > 1)))`: `[[1.10],[2]]`,
		`value.items.map(i, has(i.q) || i.?p.orValue(0) > 3 ? 0 : i["p"])`:        `[2.10,0]`,
		`value.price * 2.0`: `3`,
		`{"n": value.name, "k": "${secret.key}", "none": value.none}`: `{"k":"s\"3","n":"5\" disk \\ <b>","none":null}`,
		`[timestamp, text, b"hi", vars.A, duration("90s"), {}]`:       `["1970-01-01T00:00:01.5Z","t","aGk=","a","90s",{}]`,
		`value.list == [1.1, 2] && [1.1, 2] == value.list`:            `true`,
	} {
		x, err := scope.Expression(source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		if value, err := x.Eval(sample()); err != nil || string(value.AppendJSON(nil)) != want {
			t.Errorf("%s gave %s and %v, want %s", source, value.AppendJSON(nil), err, want)
		}
	}
}

func TestAMissingFieldDiffersFromOtherFailures(t *testing.T) {
	for source, missing := range map[string]bool{
		`value.absent`: true, `value.absent.x`: true, `value.?absent`: true, `{"a": value.absent}`: true, `value.absent + 1`: true,
		`value.none.x`: true, `value.list[5]`: true, `vars.B`: true,
		`value.name.x`: false, `value.name + 1`: false, `1.0 / 0.0`: false, `type(1)`: false,
	} {
		x, err := scope.Expression(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if _, err := x.Eval(sample()); err == nil || errors.Is(err, expr.ErrMissing) != missing {
			t.Errorf("%s failed with %v; missing should be %v", source, err, missing)
		}
	}
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		`a/${value.id}/${value.price}`:     `a/9007199254740993/1.50`,
		`${{"}": "x"}["}"]} ${secret.key}`: `x s"3`,
		`$${value.id} $5`:                  `${value.id} $5`,
		`${value.none}`:                    `error: or it is null`,
		`${value.id`:                       `error: no }`,
		`${input.m}`:                       `error: there is no input.m here, only n`,
		`${amount}`:                        `error: value.amount`,
	} {
		template, err := scope.Template(text)
		got := ""
		if err == nil {
			got, err = template.Render(sample())
		}
		if part, fails := strings.CutPrefix(want, "error: "); fails && (err == nil || !strings.Contains(err.Error(), part)) || !fails && got != want {
			t.Errorf("%s gave %q and %v, want %s", text, got, err, want)
		}
	}
}

func evaluate(t *testing.T, source string, e *expr.Event) (string, error) {
	t.Helper()
	x, err := scope.Expression(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	value, err := x.Eval(e)
	return value.Text, err
}

func TestALoopTakesKeysInOrder(t *testing.T) {
	for source, want := range map[string]string{
		`value.map(k, k)`: `["id","items","list","name","none","price","rate","tenth"]`,
		`{"d": 1, "b": 1, "e": 1, "a": 1, "c": 1}.filter(k, k != "e").join()`: `abcd`,
	} {
		for range 5 {
			if got, err := evaluate(t, source, sample()); got != want {
				t.Fatalf("%s gave %s and %v, want %s", source, got, err, want)
			}
		}
	}
}

func TestReplaceAndJoin(t *testing.T) {
	const want = `["b-b","b-a","b-b",".a.","a, b",""]`
	source := `["a-a".replace("a", "b"), "a-a".replace("a", "b", 1), "a-a".replace("a", "b", -1), "a".replace("", "."), ["a", "b"].join(", "), [].join("-")]`
	if got, err := evaluate(t, source, sample()); got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

// Unbounded, each of these would take 15 GB or more.
func TestAMessageCannotMultiplyItself(t *testing.T) {
	large := &expr.Event{Value: []byte(`{"text":"` + strings.Repeat("x", 300_000) + `","list":[` + strings.Repeat(`"a",`, 50_000) + `"a"]}`)}
	for source, want := range map[string]string{
		`value.list.map(i, value.text + i)`:                           "cost limit",
		`value.list.map(i, bytes(value.text))`:                        "cost limit",
		`value.list.map(i, value.list + [i]).filter(l, size(l) == 0)`: "cost limit",
		`value.list.join(value.text)`:                                 "larger than 64 MiB",
		`value.list.map(i, value.text).join()`:                        "larger than 64 MiB",
		`value.list.join().replace("a", value.text)`:                  "larger than 64 MiB",
		`value.list.map(i, {"all": value.list, "i": i})`:              "cost limit",
	} {
		if _, err := evaluate(t, source, large); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s failed with %v, want %s", source, err, want)
		}
	}
	condition, err := expr.NewCondition(`size(value.list.map(i, value.text + i)) > 0`)
	if err == nil {
		_, err = condition.Holds(large)
	}
	if err == nil || !strings.Contains(err.Error(), "cost limit") {
		t.Errorf("the condition failed with %v", err)
	}
}

func TestAPlaceholderInQuotedTextIsRefused(t *testing.T) {
	scope := expr.Scope{Locals: expr.Locals{"steps": nil}}
	for source, refused := range map[string]bool{
		`{"id": "${value.id}"}`: true, `"case " + '${ steps.open }'`: true, `"${headers['a']}"`: true, `"${key}"`: true,
		`"${secret.token}"`: false, `"${HOME}"`: false, `"$" + "{value.id}"`: false,
	} {
		if _, err := scope.Expression(source); (err != nil) != refused || refused && !strings.Contains(err.Error(), "outside the quotes") {
			t.Errorf("%s: %v", source, err)
		}
	}
}
