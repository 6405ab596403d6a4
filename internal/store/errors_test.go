package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestAFullEtcdSaysSoAndARestartMakesRoom(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(s *Store, bytes int) error {
		_, err := s.txn(t.Context(), "writing", nil, []clientv3.Op{clientv3.OpPut("/other", strings.Repeat("x", bytes))})
		return err
	}
	s := must(embedWithQuota(t.Context(), dir, 2<<20))
	err := s.Install(t.Context(), "key")
	if err := write(s, 1600<<10); !errors.Is(err, errLimits) {
		t.Errorf("a request past etcd's limit: %v", err)
	}
	for err == nil {
		err = write(s, 100<<10)
	}
	if !errors.Is(err, ErrFull) || !errors.Is(err, ErrRefused) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("a write: %v", err)
	}
	if err := s.Install(t.Context(), "key"); err != nil {
		t.Errorf("a process cannot start: %v", err)
	}
	s.Close()
	s = must(embedWithQuota(t.Context(), dir, 2<<20))
	defer s.Close()
	if err := write(s, 100<<10); err != nil {
		t.Errorf("after a restart: %v", err)
	}
}

// restorable reads from another etcd once that is set.
type restorable struct {
	clientv3.KV
	restored atomic.Pointer[Store]
}

func (r *restorable) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if s := r.restored.Load(); s != nil {
		return s.client.Get(ctx, key, options...)
	}
	return r.KV.Get(ctx, key, options...)
}

func TestAMirrorFollowsEtcdBackToASnapshot(t *testing.T) {
	r, older := start(t), must(Embed(t.Context(), t.TempDir()))
	defer older.Close()
	r.change(subName, subscription(subName))
	reads := &restorable{KV: r.client.KV}
	m := NewMirror(&Store{client: &clientv3.Client{KV: reads, Watcher: r.client.Watcher}}, slog.New(slog.DiscardHandler))
	m.rewindCheck = 10 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = m.Run(ctx) })
	await := func(subscriptions int) {
		for snapshot, changed := m.Snapshot(); len(snapshot.Subscriptions) != subscriptions; snapshot, changed = m.Snapshot() {
			select {
			case <-changed:
			case <-ctx.Done():
				t.Fatalf("the mirror has %d subscriptions, want %d", len(snapshot.Subscriptions), subscriptions)
			}
		}
	}
	await(1)
	reads.restored.Store(older)
	await(0)
}
