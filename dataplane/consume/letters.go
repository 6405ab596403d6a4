package consume

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/deadletter"
	"github.com/millrace-io/millrace/dataplane/schedule"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	"github.com/millrace-io/millrace/internal/store"
)

const (
	letterTimeout = 20 * time.Second
	// After streakLimit messages in a row have used up their attempts, one is given up in each streakGap.
	streakLimit = 10
	streakGap   = time.Minute
)

// write sends one message to the dead letters, if the subscription may give it up.
func (s *shift) write(letter *schedule.Letter) {
	ctx, cancel := context.WithTimeout(s.runs, letterTimeout)
	defer cancel()
	permitted, err := true, error(nil)
	if !s.Lease.Held() {
		err = store.ErrLeaseLost
	} else if letter.NeedsPermit && !redriven(letter.Item) { // One that is redriven was given up before.
		permitted, err = s.permit(ctx)
	}
	item := letter.Item
	e := s.eventOf(item)
	if err == nil && permitted {
		letter.NeedsPermit = false
		err = s.deadLetters.Write(ctx, s.topic, deadletter.Letter{
			Message: e.Message, EventID: e.ID(), Former: s.former(item),
			Outcome: letter.Outcome, Attempts: letter.Attempts,
			Flow: s.Work.Action.GetFlow() != nil, Memo: item.Memo(),
		})
	}
	if err != nil || permitted {
		s.Work.Trace.DeadLetter(&e, letter.Outcome.Kind, letter.Attempts, letter.Outcome.Err, err)
	}
	if err == nil && permitted {
		s.wroteLetter()
		s.Subscription.metrics.DeadLetter()
		s.Log.Warn("wrote a dead letter", "partition", e.Partition, "offset", e.Offset, "cause", letter.Outcome.Err)
		if s.handler != nil {
			s.handler.DeadLetter(e.Message, e.Series, letter.Outcome, letter.Attempts)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock()
	s.lettersFailing = err != nil
	switch {
	case err != nil:
		s.scheduler.NotWritten(letter, err, now)
	case permitted:
		s.activity.gaveUp(letter, now)
		s.scheduler.Written(letter, now)
	default:
		s.scheduler.Reprieve(letter, now)
	}
	s.dispatch(now, 0, nil)
}

// streak is the group's view of the subscription's streak. That lives in etcd, because
// "ten, then one a minute" is promised for the subscription and not for each group.
type streak struct {
	record *storev1.Streak
	// seen is when this version of the record was first seen here. Only a later success ends it.
	seen schedule.Time
}

// permit counts one more message into the streak, and reports whether it may be given up.
func (s *shift) permit(ctx context.Context) (bool, error) {
	var latest *storev1.Streak
	permitted, err := s.Store.UpdateStreak(ctx, s.Ref, func(current *storev1.Streak) *storev1.Streak {
		latest = current
		if s.streakEnded(current) {
			current = nil
		}
		if current.GetCount() >= streakLimit && time.Since(current.GetLastTime().AsTime()) < streakGap {
			return nil
		}
		latest = &storev1.Streak{Count: min(current.GetCount()+1, streakLimit), LastTime: timestamppb.Now()}
		return latest
	})
	if err == nil {
		s.seeStreak(latest)
	}
	return permitted, err
}

func (s *shift) streakEnded(record *storev1.Streak) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return record != nil && proto.Equal(record, s.streak.record) && schedule.Time(s.Subscription.lastSuccess.Load()) > s.streak.seen
}

func (s *shift) seeStreak(record *storev1.Streak) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock()
	// The mirror may be a moment behind what this group has written itself.
	behind := record != nil && s.streak.record != nil && record.GetLastTime().AsTime().Before(s.streak.record.GetLastTime().AsTime())
	if proto.Equal(record, s.streak.record) || behind && now-s.streak.seen < time.Second {
		return
	}
	s.streak = streak{record, now}
	s.scheduler.Throttle(record.GetCount() >= streakLimit)
	s.dispatch(now, 0, nil)
}

// followStreak takes up what other groups have done to the streak, and ends it after a success here.
func (s *shift) followStreak(ctx context.Context) {
	record := s.Mirror.Streak(s.Ref)
	s.seeStreak(record)
	if s.streakEnded(record) {
		if err := s.Store.EndStreak(ctx, s.Ref); err == nil {
			s.seeStreak(nil)
		}
	}
}
