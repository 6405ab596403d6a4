package expr

import (
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"

	"github.com/millrace-io/millrace/internal/rawjson"
)

// ErrMissing is in the error of an expression that reads a field which is not there, or gives an empty optional.
var ErrMissing = errors.New("no such field")

// Expression maps an event to a value. It is safe for concurrent use.
type Expression struct {
	program cel.Program
	// path is set for the likes of value.a.b, which need no interpreter.
	path []string
}

// Expression compiles one. The error says where it is wrong.
func (s Scope) Expression(source string) (*Expression, error) {
	env, checked, err := s.check(source)
	if err != nil {
		return nil, err
	}
	x := &Expression{path: pathOf(checked.NativeRep().Expr())}
	exact, err := keepDigits(env, checked, s.Locals)
	if err == nil {
		x.program, err = env.Program(exact, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be run: %w", err)
	}
	return x, nil
}

// Optional compiles the expression of a field that may be left out, and then returns nil.
func (s Scope) Optional(source string) (*Expression, error) {
	if source == "" {
		return nil, nil
	}
	return s.Expression(source)
}

func pathOf(e ast.Expr) []string {
	if e.Kind() == ast.IdentKind {
		return []string{e.AsIdent()}
	}
	if e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() {
		if head := pathOf(e.AsSelect().Operand()); head != nil {
			return append(head, e.AsSelect().FieldName())
		}
	}
	return nil
}

// Eval evaluates it. An error may quote the message, or a secret that the expression holds.
func (x *Expression) Eval(event *Event) (Value, error) {
	if json := x.lookUp(event); json != nil {
		return ValueOf(json), nil
	}
	if len(x.path) == 1 && IsVariable(x.path[0]) {
		return valueOf(variables[x.path[0]].get(event))
	}
	result, _, err := x.program.Eval(&activation{event: event})
	switch {
	case err == nil:
		return valueOf(result)
	case errors.Is(err, ErrMissing):
		return Value{}, err
	case isMissingField(err):
		return Value{}, fmt.Errorf("%w (%.200s)", ErrMissing, err.Error())
	}
	return Value{}, errors.New(strings.ToValidUTF8(fmt.Sprintf("%.200s", err.Error()), "\uFFFD"))
}

// lookUp returns nil for all but a path that leads somewhere, and so leaves errors to the interpreter.
func (x *Expression) lookUp(event *Event) rawjson.Value {
	if x.path == nil {
		return nil
	}
	json, path := event.raw(x.path[0]), x.path[1:]
	if len(event.members) > 0 && x.path[0] == "value" && len(path) > 0 {
		json, path = event.members.Field(path[0]), path[1:]
	}
	for _, field := range path {
		json = rawjson.Field(json, field)
	}
	return json
}
