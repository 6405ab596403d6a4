package expr

import (
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/millrace-io/millrace/internal/rawjson"
)

// node is a part of a JSON text. It is converted when first read, and only one level deep.
type node struct {
	json      rawjson.Value
	converted ref.Val
}

type adapter struct{}

func (adapter) NativeToValue(value any) ref.Val {
	n, ok := value.(*node)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
	if n.converted == nil {
		n.converted = fromJSON(n.json)
	}
	return n.converted
}

func fromJSON(json rawjson.Value) ref.Val {
	switch rawjson.KindOf(json) {
	case rawjson.Object:
		return &object{json: json}
	case rawjson.Array:
		var elements []any
		for _, element := range rawjson.Elements(json) {
			elements = append(elements, &node{json: element})
		}
		return &array{types.NewDynamicList(adapter{}, elements), json, elements}
	case rawjson.String:
		return types.String(rawjson.Text(json))
	case rawjson.Number:
		return number(string(json))
	case rawjson.Bool:
		return types.Bool(json[0] == 't')
	default:
		return types.NullValue
	}
}

// number keeps a whole number whole: ids are often too long for a double.
func number(text string) ref.Val {
	const exactDigits = 15
	digits := text
	// So does one that a double would round, even if it is written as a decimal with a scale.
	if whole, fraction, _ := strings.Cut(text, "."); len(whole) > exactDigits && strings.Trim(fraction, "0") == "" {
		digits = whole
	}
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(digits, 10, 64); err == nil {
		return types.Uint(n)
	}
	n, _ := strconv.ParseFloat(text, 64) // One out of range is infinite.
	return types.Double(n)
}

// array is a JSON array as a CEL list.
type array struct {
	traits.Lister
	json  rawjson.Value
	nodes []any
}

// object is a JSON object as a CEL map. Most conditions read a field or two,
// and scanning for those is far cheaper than a map of all. Anything more builds the map.
type object struct {
	json  rawjson.Value
	scans int
	all   traits.Mapper
}

func (o *object) whole() traits.Mapper {
	if o.all == nil {
		fields := map[string]any{}
		for name, field := range rawjson.Fields(o.json) {
			fields[name] = &node{json: field}
		}
		o.all = types.NewStringInterfaceMap(adapter{}, fields)
	}
	return o.all
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	const mostScans = 3
	name, isName := key.(types.String)
	if o.scans++; !isName || o.scans > mostScans {
		return o.whole().Find(key)
	}
	if field := rawjson.Field(o.json, string(name)); field != nil {
		return fromJSON(field), true
	}
	return nil, false
}

func (o *object) Type() ref.Type                               { return types.MapType }
func (o *object) Contains(key ref.Val) ref.Val                 { return o.whole().Contains(key) }
func (o *object) Get(key ref.Val) ref.Val                      { return o.whole().Get(key) }
func (o *object) Iterator() traits.Iterator                    { return o.whole().Iterator() }
func (o *object) Size() ref.Val                                { return o.whole().Size() }
func (o *object) Equal(other ref.Val) ref.Val                  { return o.whole().Equal(other) }
func (o *object) Value() any                                   { return o.whole().Value() }
func (o *object) ConvertToType(to ref.Type) ref.Val            { return o.whole().ConvertToType(to) }
func (o *object) ConvertToNative(to reflect.Type) (any, error) { return o.whole().ConvertToNative(to) }
