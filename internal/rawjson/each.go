package rawjson

import "iter"

// Each yields an array's elements without holding them all: a list of small ones takes many times the memory of its text.
func Each(v Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if KindOf(v) != Array {
			return
		}
		for rest := Of(v[1:]); len(rest) > 1; rest = Of(rest[1:]) {
			var element Value
			if element, rest = cut(rest); !yield(element) {
				return
			}
		}
	}
}

// EachField yields an object's fields in their order, without holding them all.
func EachField(v Value) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if KindOf(v) != Object {
			return
		}
		for rest := Of(v[1:]); len(rest) > 1; rest = Of(rest[1:]) {
			var name, field Value
			name, rest = cut(rest)
			if field, rest = cut(rest[1:]); !yield(Text(name), field) {
				return
			}
		}
	}
}

// cut returns the first value, and what follows it from the comma, colon or bracket on.
// The library's parser would look over all of the text at each call.
func cut(text []byte) (first, rest Value) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '[' || c == '{':
			depth++
		case c != ']' && c != '}' && c != ',' && c != ':':
		case depth == 0:
			return Of(text[:i]), text[i:]
		case c == ']' || c == '}':
			depth--
		}
	}
	return nil, nil
}
