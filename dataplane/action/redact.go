package action

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/encoding/charmap"
)

const (
	maxExcerpt = 200
	// excerptSource is how much of a text an excerpt is made from. It leaves room for the indentation of an HTML page.
	excerptSource = 8 << 10
	// maxLayers is how many times over a secret may have been escaped: in HTML, then in JSON, then in JSON again, say.
	maxLayers = 3
	// maxGrowth is how many bytes one byte of a secret may have become in those layers.
	maxGrowth = 32
	// minFragment is the shortest piece of base64 that is taken for a part of a secret. A shorter one would match by chance.
	minFragment = 10
)

// Redactor takes secrets out of text that came from a target or a library. Targets echo
// what they were sent, and errors end up in statuses, logs and dead letters. The zero value hides nothing.
//
// It undoes the text's escapes and looks for the secrets in the result. The alternative is to list each secret
// as each library would write it. That list has no end, for every library escapes other characters, in
// another spelling, and one reply may have passed through several.
type Redactor struct {
	forms   []string
	longest int
	// useful marks the bytes that are in a form, or that an escape is made of. No other byte is worth unescaping.
	useful *[256]bool
}

// NewRedactor hides each of the values, however it is escaped, and in base64.
func NewRedactor(values []string) Redactor {
	r := Redactor{useful: new([256]bool)}
	for _, value := range values {
		r.forms = append(r.forms, formsOf(value)...)
	}
	slices.Sort(r.forms)
	r.forms = slices.DeleteFunc(slices.Compact(r.forms), func(form string) bool { return form == "" })
	for _, form := range r.forms {
		r.longest = max(r.longest, len(form))
	}
	for _, b := range []byte(strings.Join(r.forms, "") + escapeSyntax + " \t\r\n\u00a0") {
		r.useful[b] = true
	}
	return r
}

// formsOf lists what a secret can be once all escapes are undone.
func formsOf(value string) []string {
	var forms []string
	for _, text := range slices.Compact([]string{value, strings.TrimSpace(value)}) {
		forms = append(forms, text, strings.ReplaceAll(text, " ", "+"), strings.ToLower(text))
		forms = append(forms, base64FormsOf(text)...)
		if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
			continue
		}
		// Many servers read a header's UTF-8 as if it were Latin-1, or answer in Latin-1.
		for _, latin := range []*charmap.Charmap{charmap.ISO8859_1, charmap.Windows1252} {
			misread, _ := latin.NewDecoder().String(text) // Every byte decodes.
			forms = append(forms, misread)
			if encoded, err := latin.NewEncoder().String(text); err == nil {
				forms = append(forms, encoded)
			}
		}
	}
	return forms
}

// base64FormsOf returns the value in base64, and the part of that which is the same inside any longer encoded text.
func base64FormsOf(value string) []string {
	forms := []string{base64.StdEncoding.EncodeToString([]byte(value))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		// Three bytes make four letters, so the letters depend on how many bytes of a group come before the value.
		for before := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, before), value...))
			from, to := (before*8+5)/6, (before+len(value))*8/6
			if to-from >= minFragment {
				forms = append(forms, encoded[from:to])
			}
		}
	}
	return forms
}

// span is the bytes of a text from start up to, and without, end.
type span struct{ start, end int }

// find returns where the secrets are in the text, sorted by start. Spans may overlap.
func (r Redactor) find(text string) []span {
	if len(r.forms) == 0 {
		return nil
	}
	var found []span
	// Each kind of escape is undone by itself, for a secret may hold what looks like an escape of another kind.
	views := []*view{{text: text}}
	for i := 0; i < len(views); i++ {
		v := views[i]
		found = append(found, v.search(r.forms)...)
		if v.layers == maxLayers {
			continue
		}
		for _, kind := range escapeKinds {
			next := v.unescape(kind, r.useful)
			if next != nil && !slices.ContainsFunc(views, func(known *view) bool { return known.text == next.text }) {
				views = append(views, next)
			}
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return found
}

// Hide returns the whole text with no secret.
func (r Redactor) Hide(text string) string { return r.hideUpTo(text, len(text)) }

// hideUpTo returns the first bytes of the text with no secret. It looks past them, for half a secret would not be found.
func (r Redactor) hideUpTo(text string, limit int) string {
	found := r.find(text[:min(len(text), limit+r.longest*maxGrowth)])
	if len(found) == 0 {
		return text[:limit]
	}
	var out strings.Builder
	done := 0
	for _, secret := range found {
		if secret.start >= limit {
			break
		}
		if secret.start >= done {
			out.WriteString(text[done:secret.start])
			out.WriteString("[secret]")
		}
		done = max(done, secret.end)
	}
	out.WriteString(text[min(done, limit):limit])
	return out.String()
}

// Excerpt returns the start of text on one line, as valid UTF-8 and with no secret.
func (r Redactor) Excerpt(text string) string {
	text = r.hideUpTo(text, min(len(text), excerptSource))
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxExcerpt {
		text = text[:maxExcerpt] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
