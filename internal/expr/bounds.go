package expr

import (
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// textCost charges for the text that a call makes of a message's fields. Their types are not
// known beforehand, so CEL counts one unit whatever their length, and a loop could fill the memory.
type textCost struct{}

func (textCost) CallCost(_, overload string, args []ref.Val, result ref.Val) *uint64 {
	switch overload {
	case plainName:
		return new(copied(result))
	case decodeName, exactDecodeName, validTextName:
		return costOfText(args[0])
	case "":
		return costOfText(result)
	}
	return nil
}

// costOfText returns nil for a value that is neither a string nor bytes.
func costOfText(v ref.Val) *uint64 {
	switch text := v.(type) {
	case types.String:
		return new(uint64(1 + len(text)/10))
	case types.Bytes:
		return new(uint64(1 + len(text)/10))
	}
	return nil
}

// copied counts the values that plain has made anew.
func copied(v ref.Val) (count uint64) {
	switch of := v.(type) {
	case *object, *array, *header:
	case traits.Mapper:
		for it := of.Iterator(); it.HasNext() == types.True; {
			count += 1 + copied(of.Get(it.Next()))
		}
	case traits.Lister:
		for it := of.Iterator(); it.HasNext() == types.True; {
			count += 1 + copied(it.Next())
		}
	}
	return count
}

// CEL charges for a call once it has returned. These two can give the product of their arguments' sizes, and so look first.
var (
	boundedReplace = cel.Function("replace",
		cel.MemberOverload("string_replace_string_string",
			[]*cel.Type{cel.StringType, cel.StringType, cel.StringType}, cel.StringType, cel.FunctionBinding(replace)),
		cel.MemberOverload("string_replace_string_string_int",
			[]*cel.Type{cel.StringType, cel.StringType, cel.StringType, cel.IntType}, cel.StringType, cel.FunctionBinding(replace)))
	boundedJoin = cel.Function("join",
		cel.MemberOverload("list_join", []*cel.Type{cel.ListType(cel.StringType)}, cel.StringType,
			cel.UnaryBinding(func(list ref.Val) ref.Val { return join(list, types.String("")) })),
		cel.MemberOverload("list_join_string", []*cel.Type{cel.ListType(cel.StringType), cel.StringType}, cel.StringType, cel.BinaryBinding(join)))
)

func replace(args ...ref.Val) ref.Val {
	text, from, to := nameOf(args[0]), nameOf(args[1]), nameOf(args[2])
	count := int64(strings.Count(text, from))
	if most, ok := args[len(args)-1].(types.Int); ok && most >= 0 {
		count = min(count, int64(most))
	}
	if int64(len(text))+count*int64(len(to)-len(from)) > maxResult {
		return types.WrapErr(errTooLarge)
	}
	return types.String(strings.Replace(text, from, to, int(count)))
}

func join(list, separator ref.Val) ref.Val {
	elements, _ := list.(traits.Lister) // CEL has checked the types.
	var parts []string
	between, size := nameOf(separator), 0
	for it := elements.Iterator(); it.HasNext() == types.True; {
		element := it.Next()
		text, ok := element.(types.String)
		if !ok {
			return types.NewErr("join takes strings, and got a %s", element.Type().TypeName())
		} else if size += len(text) + len(between); size > maxResult {
			return types.WrapErr(errTooLarge)
		}
		parts = append(parts, string(text))
	}
	return types.String(strings.Join(parts, between))
}
