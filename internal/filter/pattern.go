package filter

import (
	"slices"

	"github.com/tidwall/gjson"
)

// pattern is an expected value, taken apart once.
type pattern struct {
	json gjson.Result
	// names go with members in an object. An array has members only.
	names   []string
	members []pattern
	number  decimal
}

func newPattern(json gjson.Result) pattern {
	p := pattern{json: json}
	if json.Type == gjson.Number {
		p.number = parseDecimal(json.Raw)
	}
	if json.Type == gjson.JSON {
		for name, member := range json.ForEach {
			p.names, p.members = append(p.names, name.Str), append(p.members, newPattern(member))
		}
	}
	return p
}

// matches is a superset test: the value may hold more than the pattern, at every depth.
func (p *pattern) matches(value gjson.Result) bool {
	switch {
	case !value.Exists() || value.Type != p.json.Type || value.IsArray() != p.json.IsArray():
		return false
	case p.json.IsObject():
		for i, name := range p.names {
			if !p.members[i].matches(step{name, -1}.take(value)) {
				return false
			}
		}
		return true
	case p.json.IsArray():
		elements := value.Array()
		return !slices.ContainsFunc(p.members, func(member pattern) bool { return !slices.ContainsFunc(elements, member.matches) })
	case value.Type == gjson.Number:
		return parseDecimal(value.Raw) == p.number
	default:
		return value.Str == p.json.Str
	}
}
