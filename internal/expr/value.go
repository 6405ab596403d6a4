package expr

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/rawjson"
)

// maxResult bounds a result. A loop can name one large field many times at next to no cost.
const maxResult = 64 << 20

var errTooLarge = fmt.Errorf("its result is larger than %d MiB", maxResult>>20)

// Kind is the type of a value.
type Kind string

// The kinds, as errors name them.
const (
	Null   Kind = "null"
	Bool   Kind = "boolean"
	Number Kind = "number"
	String Kind = "string"
	Bytes  Kind = "bytes"
	Time   Kind = "timestamp"
	List   Kind = "list"
	Object Kind = "object"
)

// Value is the result of an expression.
type Value struct {
	Kind Kind
	// Text is a string or bytes as they are, a time in RFC 3339, and anything else as JSON.
	Text string
}

// ValueOf reads valid JSON.
func ValueOf(json rawjson.Value) Value {
	switch rawjson.KindOf(json) {
	case rawjson.String:
		return Value{String, rawjson.Text(json)}
	case rawjson.Bool:
		return Value{Bool, string(json)}
	case rawjson.Number:
		return Value{Number, string(json)}
	case rawjson.Array:
		return Value{List, string(json)}
	case rawjson.Object:
		return Value{Object, string(json)}
	default:
		return Value{Null, "null"}
	}
}

// AppendJSON appends the value as JSON, with bytes in base64.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case String, Time:
		return json.AppendEscape(dst, v.Text, 0)
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.Text)), '"')
	default:
		return append(dst, v.Text...)
	}
}

func valueOf(result ref.Val) (Value, error) {
	switch v := result.(type) {
	case *types.Optional:
		if !v.HasValue() {
			return Value{}, ErrMissing
		}
		return valueOf(v.GetValue())
	case types.String:
		return Value{String, string(v)}, nil
	case types.Bytes:
		return Value{Bytes, string(v)}, nil
	case types.Timestamp:
		return Value{Time, v.UTC().Format(time.RFC3339Nano)}, nil
	case types.Duration:
		return valueOf(v.ConvertToType(types.StringType))
	}
	text, err := appendJSON(nil, result)
	return ValueOf(text), err
}

func appendJSON(dst []byte, result ref.Val) (_ []byte, err error) {
	if len(dst) > maxResult {
		return nil, errTooLarge
	}
	switch v := result.(type) {
	case verbatim:
		return append(dst, v.json...), nil
	case *object:
		if v.parts != nil {
			return v.parts.AppendJSON(dst), nil
		}
		return append(dst, v.json...), nil
	case *array:
		return append(dst, v.json...), nil
	case types.Null:
		return append(dst, null...), nil
	case types.Bool:
		return strconv.AppendBool(dst, bool(v)), nil
	case types.Int:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case types.Uint:
		return strconv.AppendUint(dst, uint64(v), 10), nil
	case types.Double:
		if dst, err = json.Append(dst, float64(v), 0); err != nil {
			return nil, fmt.Errorf("it gave %v, which is no number", v)
		}
		return dst, nil
	case traits.Mapper:
		return appendObject(dst, v)
	case traits.Lister:
		dst = append(dst, '[')
		for it, start := v.Iterator(), len(dst); err == nil && it.HasNext() == types.True; {
			dst, err = appendJSON(appendComma(dst, start), it.Next())
		}
		return append(dst, ']'), err
	case *types.Optional, types.String, types.Bytes, types.Timestamp, types.Duration:
		value, err := valueOf(v)
		return value.AppendJSON(dst), err
	}
	return nil, errors.New("it gave a " + result.Type().TypeName() + ", which JSON cannot hold")
}

// appendObject sorts the fields, so that every attempt sends the same bytes.
func appendObject(dst []byte, m traits.Mapper) (_ []byte, err error) {
	dst = append(dst, '{')
	start := len(dst)
	for _, key := range keysOf(m) {
		dst = append(json.AppendEscape(appendComma(dst, start), strings.ToValidUTF8(nameOf(key), "\uFFFD"), 0), ':')
		if dst, err = appendJSON(dst, m.Get(key)); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendComma(dst []byte, start int) []byte {
	if len(dst) == start {
		return dst
	}
	return append(dst, ',')
}
