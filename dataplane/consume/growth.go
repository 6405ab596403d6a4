package consume

import (
	"context"

	"github.com/millrace-io/millrace/dataplane/event"
)

// The fetch budget counts messages as they are in Kafka, and a body can be hundreds of times that.
const (
	maxGrowth = 64 << 20
	// freeGrowth is what a run may add without asking.
	freeGrowth = 64 << 10
)

// decode fills in the bodies once the subscription has room for them. grown is for discard.
func (s *Subscription) decode(ctx context.Context, events []event.Event) (grown int64, undecodable map[int]error, err error) {
	if undecodable, err = decode(ctx, events); err != nil || len(undecodable) > 0 {
		return 0, undecodable, err
	}
	for i := range events {
		e := &events[i]
		grown += int64(len(e.Body) + len(e.KeyBody) - len(e.Value) - len(e.Key))
	}
	if grown <= freeGrowth {
		return 0, nil, nil
	} else if grown = min(grown, maxGrowth); s.growth.TryAcquire(grown) {
		return grown, nil, nil
	}
	// Only decoding tells the size, so a run that must wait decodes twice.
	dropBodies(events)
	if err := s.growth.Acquire(ctx, grown); err != nil {
		return 0, nil, err
	}
	undecodable, err = decode(ctx, events)
	return grown, undecodable, err
}

func (s *Subscription) discard(events []event.Event, grown int64) {
	if grown > 0 {
		dropBodies(events)
		s.growth.Release(grown)
	}
}

func dropBodies(events []event.Event) {
	for i := range events {
		events[i].Body, events[i].KeyBody = nil, nil
	}
}
