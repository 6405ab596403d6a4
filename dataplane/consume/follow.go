package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-io/millrace/dataplane/fetch"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/internal/wait"
)

const weaknessInterval = time.Minute

var (
	errTopicChanged    = errors.New("the topic has been replaced")
	errTruncated       = errors.New("the log ends before the position")
	errPartitionsAdded = errors.New("the topic has new partitions")
)

// followLoop keeps the readers at their partitions' leaders, and watches the topic for change.
func (s *shift) followLoop(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var followed, weighed time.Time
	for gap := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.followSignal:
		}
		for _, p := range s.partitions {
			p.shed()
		}
		stopped := s.stopped()
		maxAge := kafka.MetadataMaxAge
		switch {
		case len(stopped) > 0:
			// The wait grows for as long as one failure follows hard on another.
			if time.Since(followed) > lastRetry/2 {
				gap = 0
			}
			gap, maxAge = min(max(2*gap, firstRetry), lastRetry/3), 0
			if !wait.For(ctx, gap) {
				return
			}
			stopped = s.stopped()
		case time.Since(followed) < kafka.MetadataMaxAge:
			continue
		}
		err := s.follow(ctx, maxAge, stopped)
		followed = time.Now()
		timer.Reset(kafka.MetadataMaxAge)
		if len(s.stopped()) > 0 {
			s.followSignal.raise()
		}
		// One group speaks for the subscription.
		if err == nil && s.Claim.Group.Index == 0 && time.Since(weighed) > weaknessInterval && s.weigh(ctx) == nil {
			weighed = time.Now()
		}
	}
}

func (s *shift) stopped() map[*partition]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stopped := map[*partition]error{}
	for _, p := range s.partitions {
		if p.stopped != nil {
			stopped[p] = p.stopped
		}
	}
	return stopped
}

func (s *shift) follow(ctx context.Context, maxAge time.Duration, stopped map[*partition]error) error {
	topic, err := s.Cluster.Topic(ctx, s.topic.Name, maxAge)
	switch {
	case errors.Is(err, kafka.ErrNoTopic):
	case err != nil:
		return err
	case topic.ID != s.topic.ID || topic.ClusterID != s.topic.ClusterID:
		err = errTopicChanged
	case len(topic.Partitions) < len(s.topic.Partitions):
		return errors.New("a broker's metadata is behind")
	case s.regrouped(topic):
		err = errPartitionsAdded
	}
	if err != nil {
		s.end(err)
		<-ctx.Done()
		return err
	}
	var full []int32
	doubted := s.checkNewLeaders(ctx, topic)
	for id, p := range s.partitions {
		if doubted[id] {
			continue
		}
		if errors.Is(stopped[p], fetch.ErrOutOfRange) && s.relocate(ctx, topic, p) != nil {
			continue
		}
		s.resume(p, topic.Partitions[id], stopped[p] != nil)
		// Such a reader does not learn where the log ends.
		if p.reader.Full() || stopped[p] != nil && topic.Partitions[id].Leader != "" {
			full = append(full, id)
		}
	}
	ends, err := s.Cluster.Offsets(ctx, topic, full, kafka.End)
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, end := range ends {
		s.partitions[id].end = end
	}
	return err
}

// regrouped reports whether new partitions fall to this group, or change its part of the rate limit.
func (s *shift) regrouped(topic *kafka.Topic) bool {
	groups := s.Settings.Groups
	return len(s.partitionsOf(topic)) != len(s.partitions) ||
		s.Settings.RateLimit > 0 && min(groups, len(topic.Partitions)) != min(groups, len(s.topic.Partitions))
}

func (s *shift) resume(p *partition, at kafka.Partition, handled bool) {
	s.mu.Lock()
	if at.Leader == "" {
		p.stopped = fmt.Errorf("partition %d has no leader", p.id)
		p.trouble.set(p.stopped)
	} else if handled {
		p.stopped = nil
	}
	ready := p.stopped == nil
	if ready {
		p.epoch = max(p.epoch, at.Epoch)
	}
	s.mu.Unlock()
	if ready {
		p.reader.Follow(at)
	}
}

// relocate deals with an offset that is not in the log.
func (s *shift) relocate(ctx context.Context, topic *kafka.Topic, p *partition) error {
	oldest, err := s.Cluster.Offsets(ctx, topic, []int32{p.id}, kafka.Oldest)
	if err != nil {
		return err
	}
	ends, err := s.Cluster.Offsets(ctx, topic, []int32{p.id}, kafka.End)
	if err != nil {
		return err
	}
	p.reader.Move(func(offset int64) int64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		if offset > ends[p.id] {
			why := fmt.Sprintf("partition %d ends before offset %d, so it is read from the beginning", p.id, p.next)
			p.cut, err = &cut{oldest[p.id], why}, errTruncated
			return offset
		}
		if notice := p.Skip(p.id, offset, oldest[p.id]); notice != "" {
			p.moveOn(oldest[p.id], notice)
			p.uncommitted = true
		}
		p.next = max(offset, oldest[p.id])
		return p.next
	})
	if err != nil {
		s.end(err)
	}
	return err
}

func (s *shift) weigh(ctx context.Context) error {
	weakness, err := s.deadLetters.Weakness(ctx, s.topic)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.weakness = weakness
	}
	return err
}
