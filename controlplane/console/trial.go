package console

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/access"
	"github.com/millrace-io/millrace/internal/resource"
)

// trialPage sends a message through a saved subscription.
type trialPage struct {
	Subscription *v1.Subscription
	CanRun       bool
	Peeked       *v1.PeekResponse
	Result       *v1.TestSubscriptionResponse
	Ran          bool
}

// Pack is the value of a peeked message's control.
func (trialPage) Pack(m *v1.TestMessage) string { return pack(m) }

// Indent lays out JSON, and leaves other text alone.
func (trialPage) Indent(text string) string { return indentJSON([]byte(text)) }

// Tone is an outcome's.
func (trialPage) Tone(outcome v1.Outcome_Value) string {
	return map[v1.Outcome_Value]string{
		v1.Outcome_SUCCEEDED: "good", v1.Outcome_UNAVAILABLE: "warn", v1.Outcome_FAILED: "bad", v1.Outcome_REJECTED: "bad",
	}[outcome]
}

func (v *visit) trialPage() (page trialPage, err error) {
	page.CanRun = v.CanEdit() || v.holds(access.Admin)
	page.Subscription, err = v.api.GetSubscription(v.ctx, &v1.GetSubscriptionRequest{Name: v.name(resource.Subscriptions)})
	return page, err
}

func showTrial(v *visit) error {
	if !v.holds(access.Operator) {
		return status.Errorf(codes.PermissionDenied, "Testing needs the role operator in %s.", v.Env)
	}
	page, err := v.trialPage()
	if err != nil {
		return err
	}
	return v.render("trial", page)
}

func runTrial(v *visit) error {
	page, err := v.trialPage()
	if err != nil {
		return err
	}
	request := &v1.TestSubscriptionRequest{Name: page.Subscription.GetName(), Run: v.Value("do") == "run"}
	switch v.Value("do") {
	case "peek":
		page.Peeked, err = v.api.PeekSubscription(v.ctx, &v1.PeekSubscriptionRequest{Name: request.GetName()})
	case "access":
		page.Result, err = v.api.TestSubscription(v.ctx, request)
	default:
		if request.Message, err = v.testMessage(); err == nil {
			page.Ran = request.GetRun()
			page.Result, err = v.api.TestSubscription(v.ctx, request)
		}
	}
	if err != nil {
		return v.refuse("trial", page, err)
	}
	return v.render("trial", page)
}

func (v *visit) testMessage() (*v1.TestMessage, error) {
	m := new(v1.TestMessage)
	if v.Value("source") == "peeked" {
		if !v.r.Form.Has("peeked") {
			return nil, status.Error(codes.InvalidArgument, "Choose one of the topic's messages first.")
		}
		return m, unpack(v.Value("peeked"), m)
	}
	m.Content = &v1.TestMessage_Value{Value: v.Value("value")}
	if key := v.Value("key"); key != "" {
		m.MessageKey = &v1.TestMessage_Key{Key: key}
	}
	for line := range strings.Lines(v.Value("headers")) {
		if name, value, ok := strings.Cut(line, "="); ok {
			m.Headers = append(m.Headers, &v1.PublishEventRequest_Header{
				Key: strings.TrimSpace(name), Content: &v1.PublishEventRequest_Header_Value{Value: strings.TrimSpace(value)},
			})
		} else if strings.TrimSpace(line) != "" {
			return nil, status.Error(codes.InvalidArgument, "Write each header on a line of its own, as name=value.")
		}
	}
	return m, nil
}

// activate enables the definition that the page showed, and no later one.
func activate(v *visit) error {
	_, err := v.api.EnableSubscription(v.ctx, &v1.EnableSubscriptionRequest{Name: v.name(resource.Subscriptions), Etag: v.Value("etag")})
	if status.Code(err) == codes.Aborted {
		err = status.Error(codes.Aborted, "This subscription has changed since you opened the page. Test it again, and then activate it.")
	}
	if err != nil {
		return v.back(err)
	}
	return v.done(v.SubscriptionPath(v.ID()), "Activated "+v.ID()+".")
}
