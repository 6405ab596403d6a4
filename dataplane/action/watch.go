package action

import (
	"context"

	"github.com/millrace-io/millrace/dataplane/event"
)

// Step is one step of a flow, as it runs for one message.
type Step struct {
	// Path is such as "notify[2].send", and Kind such as "http" or "if".
	Path, Kind string
	// ReadsSteps means that its definition may read the outputs of other steps.
	ReadsSteps bool
}

// Watcher stands between a flow and its steps. It is safe for concurrent use.
type Watcher interface {
	// Act is called in place of the action's Run.
	Act(ctx context.Context, step Step, a Action, e *event.Event) Result
	// Decided is told what a step that steers the flow came to, as JSON, or why it could not.
	// It returns the error to go on with. Where that turns to nil, the step is left out.
	Decided(step Step, choice []byte, err error) error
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

func (unwatched) Decided(_ Step, _ []byte, err error) error { return err }
