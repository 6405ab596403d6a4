package expr

import (
	"cmp"
	"fmt"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const sortedName = "#sorted"

// loopSorter has map and filter take a map's keys in order. CEL's own order changes each
// time, and a forEach that is tried again knows its finished items by their positions.
type loopSorter struct{}

func (loopSorter) Optimize(ctx *cel.OptimizerContext, tree *ast.AST) *ast.AST {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind && makesList(e.AsComprehension()) {
			wrap(ctx, sortedName, e.AsComprehension().IterRange())
		}
	}))
	return tree
}

// makesList tells map and filter from the other loops.
func makesList(loop ast.ComprehensionExpr) bool { return loop.AccuInit().Kind() == ast.ListKind }

func sortedKeys(v ref.Val) ref.Val {
	m, ok := v.(traits.Mapper)
	if !ok {
		return v
	}
	return types.NewRefValList(adapter{}, keysOf(m))
}

func keysOf(m traits.Mapper) (keys []ref.Val) {
	for it := m.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return keys
}

func nameOf(key ref.Val) string {
	if text, ok := key.(types.String); ok {
		return string(text)
	}
	return fmt.Sprint(key.Value())
}
