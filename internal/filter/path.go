package filter

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/rawjson"
)

const maxPath = 1024

// step is a field's name, or with an index of 0 or more an array's element.
type step struct {
	name  string
	index int
}

type path []step

var (
	// A name after a dot may escape any character with a backslash.
	stepPattern = regexp.MustCompile(`(?s)^(?:\.((?:[^.\[\]\\]|\\.)+)|\.?\["((?:[^"\\]|\\.)*)"\]|\.?\['((?:[^'\\]|\\.)*)'\]|\.?\[(\d{1,9})\])`)
	escaped     = regexp.MustCompile(`(?s)\\(.)`)
)

func parsePath(text string) (path, error) {
	switch {
	case text == "":
		return nil, errors.New("is required, such as data.status")
	case len(text) > maxPath:
		return nil, fmt.Errorf("has more than %d bytes", maxPath)
	case strings.HasPrefix(text, "$."):
		// As a name, it would silently match nothing.
		return nil, errors.New(`starts at the message's value: leave out the "$."`)
	}
	var p path
	for rest := "." + text; rest != ""; {
		match := stepPattern.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf(`cannot be read from %.40q on: write names with dots between them, ["a.b"] for a name that holds one, and [0] for an element`, rest)
		}
		s := step{name: escaped.ReplaceAllString(match[1]+match[2]+match[3], "$1"), index: -1}
		if match[4] != "" {
			s.index, _ = strconv.Atoi(match[4]) // It is nine digits at most.
		}
		p, rest = append(p, s), rest[len(match[0]):]
	}
	return p, nil
}

// find returns nil where the value has no such field.
func (p path) find(value rawjson.Value) rawjson.Value {
	for _, s := range p {
		if s.index < 0 {
			value = rawjson.Field(value, s.name)
		} else {
			value = elementAt(value, s.index)
		}
	}
	return value
}

func elementAt(array rawjson.Value, index int) rawjson.Value {
	for element := range rawjson.Each(array) {
		if index--; index < 0 {
			return element
		}
	}
	return nil
}
