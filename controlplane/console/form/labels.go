package form

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// apiName matches a name such as maxInFlight or tls.clientKey, and whatever stands in quotes, which is the user's own text.
var apiName = regexp.MustCompile(`"[^"]*"|\b(?:[a-z]+\.)*[a-z]+[A-Z][A-Za-z]*\b`)

// Plain replaces the API's names in a text by the labels that the user sees. labels are by the last part of a name.
func Plain(text string, labels map[string]string) string {
	return apiName.ReplaceAllStringFunc(text, func(name string) string {
		if label := labels[lastPart(name)]; label != "" {
			return "“" + label + "”"
		}
		return name
	})
}

func lastPart(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// labelsNear returns the controls' labels. Of two controls with one name, that in the field's own part of the form counts.
func labelsNear(controls []*Part, field string) map[string]string {
	labels := map[string]string{}
	for _, p := range controls {
		name := lastPart(p.Path)
		if labels[name] == "" || strings.HasPrefix(field, strings.TrimSuffix(p.Path, name)) {
			labels[name] = p.Label
		}
	}
	return labels
}

var innerPath = regexp.MustCompile(`^(?:\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\])?\.?(.*)$`)

// Inner names the place inside a control that the rest of a path leads to, such as "Row 2, path: " for "[1].path".
func Inner(rest string) string {
	found := innerPath.FindStringSubmatch(rest)
	if found == nil {
		return ""
	}
	row, _ := strconv.Unquote(found[2]) // It is empty where the path has no key.
	if index, err := strconv.Atoi(found[1]); err == nil {
		row = fmt.Sprint("Row ", index+1)
	}
	switch {
	case row != "" && found[3] != "":
		return row + ", " + found[3] + ": "
	case rest == "":
		return ""
	default:
		return cmp.Or(row, found[3]) + ": "
	}
}
