package httpaction

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/expr"
	"github.com/millrace-io/millrace/internal/httpcall"
)

// envelope makes a CloudEvent 1.0 of a body. The SDK only reads them back, in tests: it writes to a
// net/http request, and does not percent-encode headers as the HTTP binding asks.
type envelope struct {
	structured bool
	dataType   string
	mapped     []header
}

type attribute struct{ name, value string }

func newEnvelope(spec *v1.HttpAction_CloudEvents, setup action.Setup, dataType string) (*envelope, error) {
	v := &envelope{structured: spec.GetMode() == v1.HttpAction_CloudEvents_STRUCTURED, dataType: dataType}
	for _, a := range []attribute{
		{"type", cmp.Or(spec.GetType(), "io.millrace.message")}, {"source", cmp.Or(spec.GetSource(), "/topics/"+setup.Source.Topic)}, {"subject", spec.GetSubject()},
	} {
		template, err := setup.Scope().Template(a.value)
		if err != nil {
			return nil, fmt.Errorf("cloudEvents.%s: %w", a.name, err)
		}
		v.mapped = append(v.mapped, header{name: a.name, field: "cloudEvents." + a.name, value: template})
	}
	return v, nil
}

// mediaType is empty in binary mode, where it is the data's.
func (v *envelope) mediaType(batched bool) string {
	if batched {
		return "application/cloudevents-batch+json"
	} else if v.structured {
		return "application/cloudevents+json"
	}
	return ""
}

func (v *envelope) attributes(e *event.Event, seen *expr.Event) ([]attribute, error) {
	all := []attribute{{"specversion", "1.0"}, {"id", e.IdempotencyKey()}}
	for _, h := range v.mapped {
		switch value, err := h.render(seen); {
		case err != nil:
			return nil, err
		case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("%s: holds a control character, or bytes that are not UTF-8", h.field)
		case value != "" && h.name == "source":
			all = append(all, attribute{h.name, asURIReference(value)})
		case value != "":
			all = append(all, attribute{h.name, value})
		case h.name != "subject":
			return nil, fmt.Errorf("%s: is empty", h.field)
		}
	}
	// RFC 3339 ends with the year 9999. A producer that counts microseconds is far past that.
	if at := time.UnixMilli(e.Timestamp).UTC(); e.Timestamp >= 0 && at.Year() <= 9999 {
		all = append(all, attribute{"time", at.Format(time.RFC3339Nano)})
	}
	return all, nil
}

// escapeOrStranger matches a percent-encoded byte, or a character that RFC 3986 allows nowhere else.
var escapeOrStranger = regexp.MustCompile(`%[[:xdigit:]]{2}|[^\w.~:/?#\[\]@!$&'()*+,;=-]`)

func asURIReference(text string) string {
	return escapeOrStranger.ReplaceAllStringFunc(text, func(match string) string {
		if len(match) == len("%20") && match[0] == '%' {
			return match
		}
		return url.PathEscape(match)
	})
}

func (v *envelope) setHeaders(c *call, e *event.Event, seen *expr.Event) error {
	attributes, err := v.attributes(e, seen)
	for _, a := range attributes {
		c.add("ce-"+a.name, appendEscaped(c.buf, []byte(a.value), true))
	}
	return err
}

func (v *envelope) appendJSON(dst []byte, e *event.Event, seen *expr.Event, data []byte) ([]byte, error) {
	attributes, err := v.attributes(e, seen)
	if err != nil {
		return nil, err
	}
	dst = format.AppendString(append(dst, `{"datacontenttype":`...), v.dataType)
	for _, a := range attributes {
		dst = format.AppendString(fmt.Appendf(dst, `,%q:`, a.name), a.value)
	}
	switch isJSON := httpcall.EncodingOf(v.dataType) == httpcall.JSON; {
	case data == nil:
	case isJSON && format.CheckJSON(data) == nil:
		dst = append(append(dst, `,"data":`...), data...)
	case !isJSON && v.dataType != format.Bytes.ContentType() && utf8.Valid(data):
		dst = format.AppendJSON(append(dst, `,"data":`...), format.Text, data)
	default:
		dst = format.AppendJSON(append(dst, `,"data_base64":`...), format.Bytes, data)
	}
	return append(dst, '}'), nil
}
