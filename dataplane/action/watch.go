package action

import (
	"context"

	"github.com/millrace-io/millrace/dataplane/event"
)

// Step is one step of a flow, as it runs for one message.
type Step struct {
	// Path is such as "notify[2].send", and Kind such as "http" or "if".
	Path, Kind string
}

// Watcher stands between a flow and its steps. It is safe for concurrent use.
type Watcher interface {
	// Act is called in place of the action's Run.
	Act(ctx context.Context, step Step, a Action, e *event.Event) Result
	// Decided is told what a step that steers the flow came to, as JSON, or why it could not.
	Decided(step Step, choice []byte, err error)
}

// Previewer is a Watcher that leaves some actions out, as a test does. Their results have OutputUnknown.
type Previewer interface {
	Watcher
	// CannotTell is called in place of Act or Decided, for a step that reads outputs which are not known.
	// It gets the ids of the steps to assume, and returns the output that is assumed of this step, or nil.
	CannotTell(step Step, assume []string) (output []byte)
}

type watcherKey struct{}

// Watch returns a context whose flows go through the watcher.
func Watch(ctx context.Context, w Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

// WatcherOf returns the context's watcher, or one that only lets the flow run.
func WatcherOf(ctx context.Context) Watcher {
	if w, ok := ctx.Value(watcherKey{}).(Watcher); ok {
		return w
	}
	return unwatched{}
}

type unwatched struct{}

func (unwatched) Act(ctx context.Context, _ Step, a Action, e *event.Event) Result {
	return a.Run(ctx, []event.Event{*e})
}

func (unwatched) Decided(Step, []byte, error) {}
