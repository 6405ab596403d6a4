package consume

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

const (
	commitInterval = 200 * time.Millisecond
	// An idle group commits too. That finds members who have joined, and renews the offsets of a group that never had any.
	idleCommitInterval = 5 * time.Second
	saveInterval       = time.Minute
	// flushTimeout bounds the last commit. etcd has the position by then, so a hand-off need not wait for Kafka.
	flushTimeout = 2 * time.Second
)

var errOutsideCommit = errors.New("another client has committed to the group; going on from there")

func everything(*partition) bool    { return true }
func uncommitted(p *partition) bool { return p.uncommitted }

func (s *shift) commitLoop(ctx context.Context) {
	if len(s.partitions) == 0 {
		return
	}
	s.followStreak(ctx)
	timer := time.NewTimer(idleCommitInterval)
	defer timer.Stop()
	for committedAll, savedAll := time.Now(), time.Now(); ; timer.Reset(idleCommitInterval - time.Since(committedAll)) {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.commitSignal:
			if !wait.For(ctx, commitInterval) {
				return
			}
		}
		which := uncommitted
		if time.Since(committedAll) >= idleCommitInterval {
			which, committedAll = everything, time.Now()
		}
		s.noteCommit(ctx, s.checkAndCommit(ctx, which))
		s.followStreak(ctx)

		due := time.Since(savedAll) >= saveInterval
		err := s.save(ctx, func(p *partition) bool { return p.urgent || due && p.unsaved })
		if err == nil && due {
			savedAll = time.Now()
		}
		s.noteTrouble(ctx, &s.saveTrouble, "cannot save the position in etcd; trying again", err)
	}
}

// endsShift reports whether a commit's error means that the positions must be found again.
func endsShift(err error) bool {
	return errors.Is(err, errOutsideCommit) || errors.Is(err, kafka.ErrGroupInUse) || kafka.IsDenied(err)
}

func (s *shift) noteCommit(ctx context.Context, err error) {
	if endsShift(err) {
		s.end(err)
		return
	}
	s.noteTrouble(ctx, &s.commitTrouble, "cannot commit; trying again", err)
}

// noteTrouble keeps the result of a step that is repeated, for the status. It logs the first failure of a series.
func (s *shift) noteTrouble(ctx context.Context, t *trouble, message string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && t.err == nil && ctx.Err() == nil {
		s.Log.Warn(message, "cause", err)
	}
	t.set(err)
}

func (s *shift) selected(which func(*partition) bool) map[int32]*partition {
	selected := maps.Clone(s.partitions)
	maps.DeleteFunc(selected, func(_ int32, p *partition) bool { return !which(p) })
	return selected
}

// checkAndCommit looks before it writes, so that a reset by Kafka's own tools is not overwritten.
func (s *shift) checkAndCommit(ctx context.Context, which func(*partition) bool) error {
	s.mu.Lock()
	selected := s.selected(which)
	s.mu.Unlock()
	if len(selected) == 0 {
		return nil
	}
	commits, err := s.Cluster.Committed(ctx, s.Settings.GroupID, s.topic.Name, slices.Collect(maps.Keys(selected)))
	if err != nil {
		s.commitSignal.raise()
		return err
	}
	for _, commit := range commits {
		if commit.Outside(s.topic.ClusterID) {
			return errOutsideCommit
		}
	}
	// A partition that has moved since was not looked at, and waits for the next round.
	return s.commit(ctx, func(p *partition) bool { return selected[p.id] != nil })
}

func (s *shift) commit(ctx context.Context, which func(*partition) bool) error {
	s.mu.Lock()
	selected := s.selected(which)
	records := map[int32]*storev1.Position{}
	for id, p := range selected {
		records[id], p.uncommitted = p.Record(), false
		records[id].CallsOpen = !p.callsClosed
	}
	limit := *s.metadataLimit
	s.mu.Unlock()
	if len(records) == 0 {
		return nil
	}
	commits := map[int32]progress.Commit{}
	for id, record := range records {
		commits[id] = progress.Commit{Offset: record.GetOffset(), Metadata: progress.Metadata(record, limit)}
	}
	// Kafka does not fence commits from outside a group, so the lease must.
	err := store.ErrLeaseLost
	if s.Lease.Held() {
		err = s.Cluster.Commit(ctx, s.Settings.GroupID, s.topic.Name, commits)
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range selected {
			p.uncommitted = true
		}
		if errors.Is(err, kafka.ErrMetadataTooLarge) {
			*s.metadataLimit /= 2
		}
		s.commitSignal.raise()
	}
	return err
}

// save writes etcd's copy.
func (s *shift) save(ctx context.Context, which func(*partition) bool) error {
	s.mu.Lock()
	selected := s.selected(which)
	records := map[int32]*storev1.Position{}
	for id, p := range selected {
		records[id], p.unsaved, p.urgent = p.copy(), false, false
	}
	s.mu.Unlock()
	err := s.Store.SavePositions(ctx, s.Claim, s.positions, records)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range selected {
			p.urgent = true
		}
	}
	return err
}

// flush leaves the positions for the next owner. etcd comes first, for only it takes every range.
func (s *shift) flush(ctx context.Context) {
	// ErrNotOwner comes when the subscription has been deleted, and then nobody needs its position.
	if err := s.lastSave(ctx); err != nil && !errors.Is(err, store.ErrNotOwner) {
		s.Log.Warn("the position was not saved in etcd; the next owner starts from Kafka's commit, and may repeat messages", "cause", err)
	}
	if errors.Is(s.cause, errTopicChanged) || errors.Is(s.cause, kafka.ErrNoTopic) || !s.Lease.Held() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	// The group logs an error that ends a shift.
	if err := s.checkAndCommit(ctx, uncommitted); err != nil && !endsShift(err) {
		s.Log.Warn("the last commit failed; the next owner starts from the copy in etcd", "cause", err)
	}
}

// lastSave tries for as long as the lease is held.
func (s *shift) lastSave(ctx context.Context) error {
	unsaved := func(p *partition) bool { return p.unsaved || p.urgent || s.Settings.ManualAck }
	for s.Lease.Held() {
		err := s.save(ctx, unsaved)
		// A full etcd goes on renewing the lease, so waiting for it would keep Kafka from the last commit.
		if !errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrRefused) || !wait.For(ctx, firstRetry) {
			return err
		}
	}
	return store.ErrLeaseLost
}
