package action

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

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
		quoted := inJSON(value)
		// A step's output, or an error, may be put into JSON once more.
		for _, form := range []string{
			quoted, strings.ReplaceAll(quoted, "/", `\/`),
			escape(quoted, `\u%04x`, "", true),                                        // Python.
			escape(quoted, `\u%04x`, "<>&", false),                                    // Go.
			escape(quoted, `\u%04x`, "<>&='", false),                                  // Gson.
			escape(strings.ReplaceAll(quoted, `\"`, `"`), `\u%04X`, "<>&'+`\"", true), // .NET.
		} {
			forms = append(forms, form, inJSON(form))
		}
		forms = append(forms, value, strings.TrimSpace(value),
			url.QueryEscape(value), resource.EscapeComponent(value), (&url.URL{Path: value}).EscapedPath(),
			base64.StdEncoding.EncodeToString([]byte(value)))
	}
	// Longest first, for one secret may hold another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		if form != "" {
			pairs = append(pairs, form, "[secret]")
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

func inJSON(text string) string {
	quoted := format.AppendString(nil, text)
	return string(quoted[1 : len(quoted)-1])
}

// escape writes the characters of marks as a target's JSON library would, and with wide those beyond ASCII too.
func escape(text, layout, marks string, wide bool) string {
	var out []byte
	for _, r := range text {
		if !strings.ContainsRune(marks, r) && (!wide || r < utf8.RuneSelf) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, layout, unit)
		}
	}
	return string(out)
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
