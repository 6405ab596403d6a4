package httpaction

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-io/millrace/dataplane/action"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// maxRetryAfter keeps one odd header from stopping a subscription for days.
const maxRetryAfter = time.Hour

func defaultOutcome(status int) v1.Outcome_Value {
	switch status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return v1.Outcome_REJECTED
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return v1.Outcome_UNAVAILABLE
	}
	switch status / 100 {
	case 2:
		return v1.Outcome_SUCCEEDED
	case 3:
		// Following a redirect would send the message and its credentials to wherever the reply says.
		return v1.Outcome_UNAVAILABLE
	}
	return v1.Outcome_FAILED
}

func (a *Action) outcomeOfReply(c *call) action.Outcome {
	r := &c.reply
	kind, moved := a.outcomes[int32(r.status)]
	if !moved {
		kind = defaultOutcome(r.status)
	}
	if kind == v1.Outcome_SUCCEEDED {
		return action.Succeeded()
	}
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status)))
	if r.status/100 == 3 {
		text += " (redirects are not followed; set the URL that it leads to)"
	}
	if excerpt := a.excerpt(c, string(r.body)); excerpt != "" {
		text += ": " + excerpt
	}
	outcome := action.Outcome{Kind: kind, Err: errors.New(text), TooLarge: r.status == http.StatusRequestEntityTooLarge}
	if kind == v1.Outcome_UNAVAILABLE {
		outcome.RetryAfter = min(retryAfter(r.retryAfter), maxRetryAfter)
		outcome.Overloaded = r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
	}
	return outcome
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

func (a *Action) excerpt(c *call, text string) string {
	return a.redactor.Excerpt(c.authorization.Hide(text))
}

func (a *Action) unmappable(err error) action.Outcome {
	return action.Rejected(errors.New("http." + a.redactor.Excerpt(err.Error())))
}

func (a *Action) outcomeOfError(c *call, err error) action.Outcome {
	cause := errors.New(a.excerpt(c, err.Error()))
	if errors.Is(err, errTimeout) {
		return action.Failed(cause)
	}
	return action.Unavailable(cause, 0)
}
