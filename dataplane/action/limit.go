package action

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Limit bounds the processes of one sort that a worker has at once. No subscription gets
// more than three quarters of them, so that one which hangs leaves room for the others.
type Limit struct {
	all  *semaphore.Weighted
	each int64

	mu     sync.Mutex
	shares map[string]*share
}

type share struct {
	*semaphore.Weighted
	users int
}

// NewLimit takes a positive number.
func NewLimit(most int) *Limit {
	return &Limit{all: semaphore.NewWeighted(int64(most)), each: int64(max(most*3/4, 1)), shares: map[string]*share{}}
}

// Do waits for a place, and calls run in it. It fails only if ctx ends first. A nil Limit has no bound.
func (l *Limit) Do(ctx context.Context, subscription string, run func()) error {
	if l == nil {
		run()
		return nil
	}
	own := l.count(subscription, 1)
	defer l.count(subscription, -1)
	for _, places := range []*semaphore.Weighted{own.Weighted, l.all} {
		if err := places.Acquire(ctx, 1); err != nil {
			return err
		}
		defer places.Release(1)
	}
	run()
	return nil
}

func (l *Limit) count(subscription string, change int) *share {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.shares[subscription]
	if s == nil {
		s = &share{Weighted: semaphore.NewWeighted(l.each)}
		l.shares[subscription] = s
	}
	s.users += change
	if s.users == 0 {
		delete(l.shares, subscription)
	}
	return s
}
