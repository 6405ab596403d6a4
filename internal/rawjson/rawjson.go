// Package rawjson reads a JSON text one level at a time, so that only what is looked at is decoded, and numbers keep their digits.
package rawjson

import (
	"bytes"
	"slices"

	"github.com/segmentio/encoding/json"
)

// Value is valid JSON with no space around it, or nil for one that is missing.
type Value = json.RawMessage

// Kind is a value's type.
type Kind int

// The kinds.
const (
	Missing Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// Of takes valid JSON. What is read from it shares its bytes.
func Of(text []byte) Value { return bytes.TrimSpace(text) }

// KindOf tells by the first byte.
func KindOf(v Value) Kind {
	if len(v) == 0 {
		return Missing
	}
	switch v[0] {
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '"':
		return String
	case '[':
		return Array
	case '{':
		return Object
	default:
		return Number
	}
}

// Fields returns an object's fields, or nil. Of several with one name it keeps the last, as most parsers, and so most targets, do.
func Fields(v Value) (fields map[string]Value) {
	if KindOf(v) == Object {
		// Left to itself, the library makes room for 64 fields each time.
		fields = map[string]Value{}
		read(v, &fields)
	}
	return fields
}

// Field returns what Fields would hold under the name, and allocates next to nothing.
func Field(v Value, name string) (found Value) {
	if KindOf(v) != Object {
		return nil
	}
	for m, rest := cutMember(v); m.Value != nil; m, rest = cutMember(rest) {
		if string(m.Name) != name {
			continue
		}
		// Searching the rest for a second of that name is far faster than parsing it.
		if found == nil && bytes.IndexByte(rest, '\\') < 0 && !bytes.Contains(rest, m.Name) {
			return m.Value
		}
		found = m.Value
	}
	return found
}

// Member is a field of an object.
type Member struct {
	Name  []byte
	Value Value
}

// Members are an object's fields in their order.
type Members []Member

// AppendMembers appends the fields of v, if it is an object.
func AppendMembers(dst Members, v Value) Members {
	if KindOf(v) != Object {
		return dst
	}
	for m, rest := cutMember(v); m.Value != nil; m, rest = cutMember(rest) {
		dst = append(dst, m)
	}
	return dst
}

// Field is the function of that name.
func (m Members) Field(name string) Value {
	for i := range slices.Backward(m) {
		if string(m[i].Name) == name {
			return m[i].Value
		}
	}
	return nil
}

// Elements returns an array's elements, or nil.
func Elements(v Value) (elements []Value) {
	if KindOf(v) == Array {
		read(v, &elements)
	}
	return elements
}

// Text returns what a string holds, or "".
func Text(v Value) (text string) {
	if KindOf(v) == String {
		read(v, &text)
	}
	return text
}

func read[T map[string]Value | []Value | string](v Value, into *T) {
	_, _ = json.Parse(v, into, json.ZeroCopy) // It is valid, and of this kind.
}
