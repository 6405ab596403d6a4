package action

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/dataplane/format"
	"github.com/millrace-io/millrace/internal/resource"
)

const maxExcerpt = 200

// Redactor takes secrets out of text that came from a target or a library. Targets echo
// what they were sent, and errors end up in statuses, logs and dead letters.
type Redactor struct{ replacer *strings.Replacer }

// NewRedactor hides each of the values, as it is and in its usual encodings.
func NewRedactor(values []string) Redactor {
	var forms []string
	for _, value := range values {
		quoted := string(format.AppendString(nil, value))
		quoted = quoted[1 : len(quoted)-1]
		forms = append(forms, value, strings.TrimSpace(value), quoted, strings.ReplaceAll(quoted, "/", `\/`),
			url.QueryEscape(value), resource.EscapeComponent(value), (&url.URL{Path: value}).EscapedPath(),
			base64.StdEncoding.EncodeToString([]byte(value)))
	}
	// Longest first, for one secret may hold another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		if form != "" {
			pairs = append(pairs, form, "[secret]")
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// Hide returns the whole text with no secret.
func (r Redactor) Hide(text string) string { return r.replacer.Replace(text) }

// Excerpt returns the start of text on one line, as valid UTF-8 and with no secret.
func (r Redactor) Excerpt(text string) string {
	// Cut last: half a secret would no longer be found.
	text = strings.Join(strings.Fields(r.Hide(text)), " ")
	if len(text) > maxExcerpt {
		text = text[:maxExcerpt] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
