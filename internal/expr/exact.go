package expr

import (
	"fmt"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/millrace-io/millrace/internal/rawjson"
)

// CEL computes only with its own doubles, which lose digits. So a field that goes straight
// into the result is fetched by a function of ours, which hands on its JSON text instead.
// No expression can spell these names.
const (
	exactName = "#exact"
	rawName   = "#raw"
)

// verbatim is a number on its way into the result. Nothing computes with it.
type verbatim struct {
	ref.Val
	json rawjson.Value
}

// rawVariables stands for the event, so that a whole variable can be fetched as a field is.
type rawVariables struct {
	types.Null
	event *Event
}

var exactFunction = cel.Function(exactName,
	cel.Overload(exactName, []*cel.Type{cel.DynType, cel.DynType, cel.BoolType}, cel.DynType,
		cel.FunctionBinding(func(args ...ref.Val) ref.Val { return exactField(args[0], args[1], args[2] == types.True) })))

func exactField(operand, key ref.Val, optional bool) ref.Val {
	if o, ok := operand.(*types.Optional); ok {
		if !o.HasValue() {
			return o
		}
		operand, optional = o.GetValue(), true
	}
	found := exactMember(operand, key)
	switch {
	case found == nil && optional:
		return types.OptionalNone
	case found == nil:
		return types.WrapErr(fmt.Errorf("%w: %.100s", ErrMissing, fmt.Sprint(key.Value())))
	case optional && !types.IsError(found):
		return types.OptionalOf(found)
	}
	return found
}

// exactMember returns nil for one that is missing. Null has no fields, so all of its are.
func exactMember(operand, key ref.Val) ref.Val {
	name, _ := key.(types.String)
	var json rawjson.Value
	switch of := operand.(type) {
	case rawVariables:
		json = of.event.raw(string(name))
	case *object:
		json = rawjson.Field(of.json, string(name))
	case traits.Mapper:
		found, _ := of.Find(key)
		return found
	case traits.Lister:
		i, whole := key.ConvertToType(types.IntType).(types.Int)
		if !whole || i.Equal(key) != types.True {
			return types.NewErr("a list has no field %v", key.Value())
		} else if i < 0 || i >= of.Size().(types.Int) {
			return nil
		} else if a, ok := of.(*array); ok {
			json = a.nodes[i].(*node).json
		} else {
			return of.Get(key)
		}
	case types.Null:
	default:
		return types.NewErr("a %s has no field %v", operand.Type().TypeName(), key.Value())
	}
	if json == nil {
		return nil
	} else if rawjson.KindOf(json) == rawjson.Number {
		return verbatim{fromJSON(json), json}
	}
	return fromJSON(json)
}

// keepDigits returns the expression with exactName in the places that lead straight to the result.
func keepDigits(env *cel.Env, checked *cel.Ast, locals Locals) (*cel.Ast, error) {
	optimizer, err := cel.NewStaticOptimizer(&rewriter{locals: locals})
	if err != nil {
		return nil, err
	}
	exact, issues := optimizer.Optimize(env, checked)
	return exact, issues.Err()
}

type rewriter struct {
	*cel.OptimizerContext
	locals Locals
}

func (r *rewriter) Optimize(ctx *cel.OptimizerContext, tree *ast.AST) *ast.AST {
	r.OptimizerContext = ctx
	r.result(tree.Expr(), nil)
	return tree
}

// result rewrites an expression whose value is passed on. bound are the names of the loops around it.
func (r *rewriter) result(e ast.Expr, bound []string) {
	fetch := func(operand, key ast.Expr, optional bool) {
		r.UpdateExpr(e, r.NewCall(exactName, operand, key, r.NewLiteral(types.Bool(optional))))
	}
	switch e.Kind() {
	case ast.IdentKind:
		name := e.AsIdent()
		if _, local := r.locals[name]; (local || name == "value" || name == "key") && !slices.Contains(bound, name) {
			fetch(r.NewIdent(rawName), r.NewLiteral(types.String(name)), false)
		}
	case ast.SelectKind:
		if s := e.AsSelect(); !s.IsTestOnly() {
			fetch(s.Operand(), r.NewLiteral(types.String(s.FieldName())), false)
		}
	case ast.ListKind:
		for _, element := range e.AsList().Elements() {
			r.result(element, bound)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			r.result(entry.AsMapEntry().Value(), bound)
		}
	case ast.ComprehensionKind:
		// Only map and filter start from a list.
		if loop := e.AsComprehension(); loop.AccuInit().Kind() == ast.ListKind {
			r.result(loop.LoopStep(), append(slices.Clip(bound), loop.IterVar()))
		}
	case ast.CallKind:
		switch call := e.AsCall(); call.FunctionName() {
		case operators.Index, operators.OptIndex, operators.OptSelect:
			fetch(call.Args()[0], call.Args()[1], call.FunctionName() != operators.Index)
		case operators.Conditional:
			r.result(call.Args()[1], bound)
			r.result(call.Args()[2], bound)
		case "or", "orValue":
			r.result(call.Target(), bound)
			r.result(call.Args()[0], bound)
		case operators.Add:
			for _, side := range call.Args() {
				if side.Kind() == ast.ListKind || side.Kind() == ast.ComprehensionKind {
					r.result(side, bound)
				}
			}
		}
	default:
	}
}
