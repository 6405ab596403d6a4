// Package httpaction POSTs messages to a URL.
package httpaction

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/security"
)

const (
	// maxKeyHeader keeps a long key from making the target refuse the whole request.
	maxKeyHeader = 2048
	// A single message's reply is read only to be quoted in an error. A batch's may name every item.
	maxReply      = 64 << 10
	maxBatchReply = 16 << 20
)

// Action is the http action of one subscription.
type Action struct {
	transport transport
	batched   bool
	outcomes  map[int32]v1.Outcome_Value
	redactor  action.Redactor
	calls     sync.Pool
}

// New prepares the action. Its errors hold no secret.
func New(definition *v1.Action, setup action.Setup) (action.Action, error) {
	spec := definition.GetHttp()
	template := strings.TrimSpace(spec.GetUrl())
	target, err := url.Parse(strings.TrimSpace(resource.Template(template).ExpandURL(setup.Secrets)))
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("action.http.url is not an http or https URL once its secrets are put in")
	}
	hidden := setup.SecretValues()
	if strings.HasPrefix(template, "${") && len(target.Path) > 1 {
		// The secret is the URL, and a target that echoes anything echoes a part of it.
		hidden = append(hidden, target.RequestURI(), target.Path, target.RawQuery)
	}

	header := http.Header{"User-Agent": {"millrace"}, "Content-Type": {setup.Source.Format.ContentType()}}
	if setup.Batched {
		header.Set("Content-Type", format.JSONType)
	}
	if user := target.User; user != nil {
		password, _ := user.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		header.Set("Authorization", "Basic "+basic)
		hidden, target.User = append(hidden, basic), nil
	}
	for name, template := range spec.GetHeaders() {
		value := strings.TrimSpace(resource.Template(template).Expand(setup.Secrets))
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the header %s holds a line break or a control character once its secrets are put in", name)
		}
		header.Set(name, value)
	}
	header.Set("Millrace-Topic", setup.Source.Topic)

	secure, err := security.TLS(resource.WithSecrets(cmp.Or(spec.GetTls(), new(v1.Tls)), setup.Secrets))
	if err != nil {
		return nil, fmt.Errorf("action.http.tls.%w", err)
	}
	t, err := newTransport(&endpoint{url: target, header: header, tls: secure, timeout: resource.ActionTimeout(definition), http2: spec.GetHttp2()})
	if err != nil {
		return nil, err
	}
	return &Action{
		transport: t, batched: setup.Batched, outcomes: spec.GetOutcomes(), redactor: action.NewRedactor(hidden),
		calls: sync.Pool{New: func() any { return new(call) }},
	}, nil
}

// Preview shows the body.
func (a *Action) Preview(_ context.Context, e *event.Event) action.Preview {
	return action.Preview{Outcome: action.Succeeded(), Request: format.AppendJSON(nil, e.Source.Format, e.Body)}
}

// Close closes the idle connections.
func (a *Action) Close() { a.transport.close() }

// Run makes one call.
func (a *Action) Run(ctx context.Context, events []event.Event) action.Result {
	c, _ := a.calls.Get().(*call)
	defer a.calls.Put(c)
	defer c.reset()
	if a.batched {
		c.setBatch(events)
	} else {
		c.setMessage(&events[0])
	}
	if err := a.transport.post(ctx, c); err != nil {
		return action.Result{Outcome: a.outcomeOfError(err)}
	}
	result := action.Result{Outcome: a.outcomeOfReply(&c.reply)}
	if a.batched && result.Kind == v1.Outcome_SUCCEEDED {
		var err error
		if result.Except, err = a.namedFailures(&c.reply, events); err != nil {
			result.Outcome = action.Failed(err)
		}
	}
	return result
}

func (c *call) setMessage(e *event.Event) {
	c.body, c.replyLimit = e.Body, maxReply
	c.add("Idempotency-Key", e.Series.Append(c.buf, e.Offset))
	c.add("Millrace-Partition", strconv.AppendInt(c.buf, int64(e.Partition), 10))
	c.add("Millrace-Offset", strconv.AppendInt(c.buf, e.Offset, 10))
	c.add("Millrace-Attempt", strconv.AppendInt(c.buf, int64(e.Attempt), 10))
	if e.Key != nil && len(e.KeyBody) <= maxKeyHeader {
		if buf := appendEscaped(c.buf, e.KeyBody); len(buf)-len(c.buf) <= maxKeyHeader {
			c.add("Millrace-Key", buf)
		}
	}
	if e.Value == nil {
		c.add("Millrace-Tombstone", append(c.buf, "true"...))
		if e.Source.Format.ContentType() == format.JSONType {
			c.body = []byte("null")
		}
	}
}

// appendEscaped percent-encodes what a header cannot carry, and the percent sign.
func appendEscaped(dst, key []byte) []byte {
	const hex = "0123456789ABCDEF"
	for i, b := range key {
		if edge := i == 0 || i == len(key)-1; b < ' ' || b > '~' || b == '%' || b == ' ' && edge {
			dst = append(dst, '%', hex[b>>4], hex[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}
