package expr

import (
	"maps"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/millrace-io/millrace/internal/fieldpath"
)

// Read is a part of the message that an expression names.
type Read struct {
	// Variable is "value" or "key".
	Variable string
	Path     fieldpath.Path
	// Optional means that the expression allows for its absence: by has(), or by optional access.
	Optional bool
}

func (r Read) String() string { return r.Variable + r.Path.String() }

// ReadsOf lists the parts of the value and the key that an expression names. A path ends where an index is computed.
// An expression that does not parse reads none.
func ReadsOf(source string) []Read {
	env, err := environment()
	if err != nil {
		return nil
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	var found readFinder
	found.visit(parsed.NativeRep().Expr(), places{"value": {Variable: "value"}, "key": {Variable: "key"}})
	return found
}

// places holds the variables that stand for a part of the message.
type places map[string]Read

// resolve returns the part that e stands for, if e is nothing but a path.
func (known places) resolve(e ast.Expr) (_ Read, ok bool) {
	if e.Kind() == ast.IdentKind {
		read, ok := known[e.AsIdent()]
		return read, ok
	}
	operand, step, optional := stepOf(e)
	if operand == nil {
		return Read{}, false
	}
	read, ok := known.resolve(operand)
	return Read{read.Variable, read.Path.With(step), read.Optional || optional}, ok
}

// stepOf takes apart a.b, a.?b, has(a.b), a["b"] and a[?0]. The operand is nil for anything else.
func stepOf(e ast.Expr) (operand ast.Expr, step fieldpath.Step, optional bool) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), fieldpath.Field(e.AsSelect().FieldName()), e.AsSelect().IsTestOnly()
	}
	call := e.AsCall()
	if function := call.FunctionName(); function == operators.Index || function == operators.OptIndex || function == operators.OptSelect {
		optional = function != operators.Index
		switch index := call.Args()[1].AsLiteral().(type) {
		case types.String:
			return call.Args()[0], fieldpath.Field(string(index)), optional
		case types.Int:
			if index >= 0 {
				return call.Args()[0], fieldpath.Element(int(index)), optional
			}
		}
	}
	return nil, step, false
}

type readFinder []Read

func (found *readFinder) visit(e ast.Expr, known places) {
	if read, ok := known.resolve(e); ok {
		if len(read.Path) > 0 {
			*found = append(*found, read)
		}
		return
	}
	switch e.Kind() {
	case ast.SelectKind:
		found.visit(e.AsSelect().Operand(), known)
	case ast.CallKind:
		if e.AsCall().IsMemberFunction() {
			found.visit(e.AsCall().Target(), known)
		}
		for _, argument := range e.AsCall().Args() {
			found.visit(argument, known)
		}
	case ast.ListKind:
		for _, element := range e.AsList().Elements() {
			found.visit(element, known)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			found.visit(entry.AsMapEntry().Key(), known)
			found.visit(entry.AsMapEntry().Value(), known)
		}
	case ast.ComprehensionKind:
		found.visitLoop(e.AsComprehension(), known)
	default:
	}
}

func (found *readFinder) visitLoop(loop ast.ComprehensionExpr, known places) {
	found.visit(loop.IterRange(), known)
	found.visit(loop.AccuInit(), known)
	inside := maps.Clone(known)
	delete(inside, loop.AccuVar())
	delete(inside, loop.IterVar())
	delete(inside, loop.IterVar2())
	if list, ok := known.resolve(loop.IterRange()); ok && !loop.HasIterVar2() {
		inside[loop.IterVar()] = Read{list.Variable, list.Path.With(fieldpath.AnyElement), list.Optional}
	}
	var inLoop readFinder
	inLoop.visit(loop.LoopStep(), inside)
	inLoop.visit(loop.Result(), inside)
	for _, read := range inLoop {
		// The loop's bare variable may as well be the key of a map.
		if read.Path[len(read.Path)-1] != fieldpath.AnyElement {
			*found = append(*found, read)
		}
	}
}
