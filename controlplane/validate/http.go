package validate

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const (
	maxTemplate = 8 << 10
	maxHeaders  = 50
	// standIn takes the place of each secret while a URL is checked.
	standIn = "millrace-secret"

	literalCredential = "is a credential written out: save it as a Secret, and put ${secret.ID} in its place"
)

var (
	credentialName = regexp.MustCompile(`(?i)(authorization|cookie|token|secret|passw(or)?d|signature|credentials?|` +
		`(api|access|auth|secret|subscription|functions)[-_]?key|(^|[-_])(auth|sig|pwd))$`)
	credentialValue = regexp.MustCompile(`(?i)^\s*(bearer|basic)\s+\S{8}`)
	// Millrace sets these, or they belong to the connection and not to the request.
	reservedHeader = regexp.MustCompile(`(?i)^(millrace-.*|idempotency-key|content-length|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect)$`)
)

func (p place) httpAction(action *v1.HttpAction) (f Faults) {
	f.url("url", resource.Template(action.GetUrl()))
	f = append(f, tlsSettings(action.GetTls()).Under("tls")...)
	if action.GetTls() != nil && strings.HasPrefix(action.GetUrl(), "http://") {
		f.Add("tls", "has no effect unless the URL starts with https://")
	}
	if len(action.GetHeaders()) > maxHeaders {
		f.Add("headers", "has more than %d", maxHeaders)
		return f
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(action.GetHeaders())) {
		f.header(name, resource.Template(action.GetHeaders()[name]), seen)
	}
	for _, status := range slices.Sorted(maps.Keys(action.GetOutcomes())) {
		field, outcome := fmt.Sprintf("outcomes[%d]", status), action.GetOutcomes()[status]
		between(&f, field, &status, 200, 599)
		if f.enum(field, outcome); outcome == v1.Outcome_VALUE_UNSPECIFIED {
			f.Add(field, "must be SUCCEEDED, REJECTED, FAILED or UNAVAILABLE")
		}
	}
	return f
}

// No fault here quotes the text, for it may be a credential.
func (f *Faults) header(name string, value resource.Template, seen map[string]bool) {
	field, canonical := fmt.Sprintf("headers[%.100q]", name), http.CanonicalHeaderKey(name)
	switch literal := len(value.Secrets()) == 0; {
	case !httpguts.ValidHeaderFieldName(name):
		f.Add(field, "is not a header name")
	case reservedHeader.MatchString(name):
		f.Add(field, "is set by Millrace: leave it out")
	case seen[canonical]:
		f.Add(field, "is given twice, in different letter case")
	case len(value) > maxTemplate:
		f.Add(field, "has more than %d bytes", maxTemplate)
	case !httpguts.ValidHeaderFieldValue(strings.TrimSpace(string(value))):
		f.Add(field, "holds a line break or a control character")
	case value.Check() != nil:
		f.check(field, value.Check())
	case literal && (credentialName.MatchString(name) || credentialValue.MatchString(string(value))):
		f.Add(field, literalCredential)
	}
	seen[canonical] = true
}

func (f *Faults) url(field string, template resource.Template) {
	template = resource.Template(strings.TrimSpace(string(template)))
	secrets := map[string]string{}
	for _, id := range template.Secrets() {
		secrets[id] = standIn
	}
	text := template.Expand(secrets)
	if strings.HasPrefix(string(template), "${") {
		text = "https://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	case template == "":
		f.Add(field, "is required")
	case len(template) > maxTemplate:
		f.Add(field, "has more than %d bytes", maxTemplate)
	case template.Check() != nil:
		f.check(field, template.Check())
	case strings.ContainsFunc(text, unicode.IsSpace):
		f.Add(field, "holds a space: write it as %%20")
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		f.Add(field, "is not a URL of the form https://host/path, or http://")
	default:
		f.urlCredentials(field, parsed)
	}
}

func (f *Faults) urlCredentials(field string, parsed *url.URL) {
	if user := parsed.User; user != nil {
		// A token often stands alone in the user's place.
		credential, _ := user.Password()
		if credential == "" {
			credential = user.Username()
		}
		if !strings.Contains(credential, standIn) {
			f.Add(field, "what stands before the @ "+literalCredential)
		}
	}
	query := parsed.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := query.Get(name)
		// These two names also hold innocent things, but those are short.
		long := (name == "key" || name == "code") && len(value) >= 24
		if value != "" && !strings.Contains(value, standIn) && (long || credentialName.MatchString(name)) {
			f.Add(field, "the parameter %.50q "+literalCredential, name)
		}
	}
}
