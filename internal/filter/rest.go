package filter

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

// KeepExact rewrites a REST body so that the filter values in it keep their digits: a value
// that does not fit doubles becomes valueJson. A body with no such value is returned as it is.
func KeepExact(body []byte) []byte {
	if !json.Valid(body) {
		return body
	}
	var kept []byte
	copied := 0
	// A filter is at most this deep, in the resources of an Apply.
	const maxDepth = 6
	var walk func(value gjson.Result, at string, depth int)
	walk = func(value gjson.Result, at string, depth int) {
		if value.Type != gjson.JSON || depth > maxDepth {
			return
		}
		for name, member := range value.ForEach {
			if at != "filter.fields" || name.Str != "value" {
				walk(member, under(at, name.Str), depth+1)
			} else if len(member.Raw) <= maxExpected && !FitsDoubles(member.Raw) {
				quoted, _ := json.Marshal(member.Raw) // A string always has a JSON form.
				kept = append(append(append(kept, body[copied:name.Index]...), `"valueJson":`...), quoted...)
				copied = member.Index + len(member.Raw)
			}
		}
	}
	walk(gjson.ParseBytes(body), "", 0)
	if kept == nil {
		return body
	}
	return append(kept, body[copied:]...)
}

// under names a place by its last two names at most. An array's element has none.
func under(at, name string) string {
	switch {
	case name == "":
		return at
	case at == "filter":
		return "filter." + name
	default:
		return name
	}
}
