// Package action says what every action is: something that takes events and ends in one of four outcomes.
package action

import (
	"context"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// Action is what a subscription does with its messages. It is safe for concurrent use.
type Action interface {
	// Run acts on the events, and returns soon after ctx ends. No error in the result holds a secret.
	Run(ctx context.Context, events []event.Event) Result
	// Close frees connections. No run is under way.
	Close()
}

// Outcome is how a run ended, for all of its events or for one.
type Outcome struct {
	Kind v1.Outcome_Value
	// Err is the cause, unless the run succeeded.
	Err error
	// RetryAfter is how long an unavailable target asked to be left alone.
	RetryAfter time.Duration
	// Overloaded means that an unavailable target wants fewer runs at once.
	Overloaded bool
	// Blameless means that the fault is known not to lie with the message, however long it lasts while others succeed.
	Blameless bool
	// TooLarge means that a rejection was for the run's size.
	TooLarge bool
}

// Result is the outcome of a run.
type Result struct {
	Outcome
	// Except holds, by index, the events that failed or were rejected in a batch that otherwise succeeded.
	Except map[int]Outcome
}

// Succeeded is the outcome of a run that did its work.
func Succeeded() Outcome { return Outcome{Kind: v1.Outcome_SUCCEEDED} }

// Rejected is the outcome of a message that can never succeed.
func Rejected(err error) Outcome { return Outcome{Kind: v1.Outcome_REJECTED, Err: err} }

// Failed is the outcome of a run that may succeed on another attempt.
func Failed(err error) Outcome { return Outcome{Kind: v1.Outcome_FAILED, Err: err} }

// Unavailable is the outcome of a run whose target is at fault, whatever the message.
func Unavailable(err error, retryAfter time.Duration) Outcome {
	return Outcome{Kind: v1.Outcome_UNAVAILABLE, Err: err, RetryAfter: retryAfter}
}
