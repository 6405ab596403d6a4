package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// maxSearch bounds the text's length times the size of what is looked for.
const maxSearch = 250 * maxCost

var errCostlySearch = limitError("the search would pass the cost limit: its text or its pattern is too long")

// limitError ends an evaluation as CEL's cost limit does. An error value could be lost in a comparison or an ||.
func limitError(text string, args ...any) interpreter.EvalCancelledError {
	return interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: fmt.Sprintf(text, args...)}
}

// boundSearches looks at a search's arguments first. CEL charges for it once it has returned, which may be after hours.
func boundSearches(env *cel.Env) interpreter.InterpretableDecoratorV2 {
	return func(node interpreter.InterpretableV2) (_ interpreter.InterpretableV2, err error) {
		call, ok := node.(interpreter.InterpretableCall)
		if !ok {
			return node, nil
		}
		var search functions.FunctionOp
		switch call.Function() {
		case overloads.Matches:
			search, err = boundedMatches(call.Args()[1])
		case "indexOf", "lastIndexOf":
			search, err = boundedIndex(env, call.Function())
		default:
			return node, nil
		}
		// Under its own name, CEL's optimizer would replace it again.
		return interpreter.NewCall(call.ID(), "#"+call.Function(), call.OverloadID(), call.Args(), search), err
	}
}

func boundedIndex(env *cel.Env, name string) (functions.FunctionOp, error) {
	index, err := bindingOf(env, name)
	return func(args ...ref.Val) ref.Val {
		text, _ := args[0].(types.String)
		if sought, _ := args[1].(types.String); int64(len(text))*int64(len(sought)) > maxSearch {
			panic(errCostlySearch)
		}
		return index(args...)
	}, err
}

func boundedMatches(pattern interpreter.InterpretableV2) (_ functions.FunctionOp, err error) {
	var fixed *matcher
	if constant, ok := pattern.(interpreter.InterpretableConst); ok {
		if source, ok := constant.Value().(types.String); ok {
			fixed, err = newMatcher(string(source))
		}
	}
	return func(args ...ref.Val) ref.Val {
		text, isText := args[0].(types.String)
		source, isPattern := args[1].(types.String)
		if !isText || !isPattern {
			return types.NewErr("no such overload: matches takes strings, and got a %s and a %s", args[0].Type().TypeName(), args[1].Type().TypeName())
		}
		m := fixed
		if m == nil {
			var err error
			if m, err = newMatcher(string(source)); err != nil {
				return types.WrapErr(err)
			}
		}
		if int64(len(text))*m.steps > maxSearch {
			panic(errCostlySearch)
		}
		return types.Bool(m.MatchString(string(text)))
	}, err
}

// matcher knows the most steps that it takes for a byte, which a count such as {1000} multiplies.
type matcher struct {
	*regexp.Regexp
	steps int64
}

func newMatcher(source string) (*matcher, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("the pattern has more than %d bytes", maxLength)
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile(source)
	return &matcher{compiled, stepsOf(tree)}, err
}

func stepsOf(tree *syntax.Regexp) int64 {
	steps := int64(1)
	if tree.Op == syntax.OpLiteral {
		steps = int64(len(tree.Rune))
	}
	for _, part := range tree.Sub {
		steps += stepsOf(part) * int64(max(tree.Min, tree.Max, 1))
	}
	return steps
}
