package grpcaction

import (
	"errors"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/millrace-io/millrace/dataplane/action"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	// maxRetryAfter keeps one odd answer from stopping a subscription for days.
	maxRetryAfter = time.Hour
	// usualLimit is the largest request that a server takes by default.
	usualLimit = 4 << 20
)

func defaultOutcome(c code.Code, requestSize int) v1.Outcome_Value {
	switch c {
	case code.Code_OK:
		return v1.Outcome_SUCCEEDED
	case code.Code_INVALID_ARGUMENT, code.Code_ALREADY_EXISTS, code.Code_OUT_OF_RANGE:
		return v1.Outcome_REJECTED
	case code.Code_RESOURCE_EXHAUSTED:
		// The one code means both "slow down" and "too large", and no wait makes a request smaller.
		if requestSize > usualLimit {
			return v1.Outcome_FAILED
		}
		return v1.Outcome_UNAVAILABLE
	case code.Code_UNAVAILABLE, code.Code_UNAUTHENTICATED, code.Code_PERMISSION_DENIED, code.Code_UNIMPLEMENTED, code.Code_CANCELLED:
		return v1.Outcome_UNAVAILABLE
	default:
		return v1.Outcome_FAILED
	}
}

func (a *Action) describe(end ending) error {
	words := a.redactor.Excerpt(end.authorization.Hide(end.status.Message()))
	if !end.connected {
		// The cause comes last in gRPC's text, and would be cut off.
		words = a.redactor.Hide(end.status.Message())
		return errors.New("no connection: " + strings.ToValidUTF8(words[max(len(words)-400, 0):], ""))
	}
	return errors.New(strings.TrimSuffix("gRPC "+end.code().String()+": "+words, ": "))
}

func (a *Action) outcomeOf(end ending, requestSize int) action.Outcome {
	// With no connection the code is the library's own, so no definition can move it to a success.
	if !end.connected && end.code() != code.Code_OK {
		return action.Unavailable(a.describe(end), 0)
	}
	kind, moved := a.outcomes[end.code()]
	if !moved {
		kind = defaultOutcome(end.code(), requestSize)
	}
	if kind == v1.Outcome_SUCCEEDED {
		return action.Succeeded()
	}
	outcome := action.Outcome{Kind: kind, Err: a.describe(end)}
	if kind == v1.Outcome_UNAVAILABLE {
		outcome.Overloaded = end.code() == code.Code_RESOURCE_EXHAUSTED
		for _, detail := range end.status.Details() {
			if info, ok := detail.(*errdetails.RetryInfo); ok {
				outcome.RetryAfter = min(max(info.GetRetryDelay().AsDuration(), 0), maxRetryAfter)
			}
		}
	}
	return outcome
}
