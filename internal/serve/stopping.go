package serve

import "context"

type stoppingKey struct{}

// Stopping closes when the server of the call begins to stop. A call that only waits should answer then, and not hold that up.
func Stopping(ctx context.Context) <-chan struct{} {
	stopping, _ := ctx.Value(stoppingKey{}).(chan struct{})
	return stopping
}
