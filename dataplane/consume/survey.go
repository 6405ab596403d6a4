package consume

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

// Survey finds where a subscription stands, from Kafka and from etcd's copy.
type Survey struct {
	Store    *store.Store
	Cluster  *kafka.Cluster
	Settings *resource.Settings
	Ref      store.Ref
}

// finding is where one partition would resume.
type finding struct {
	progress.Decision
	progress.Facts
}

func allPartitions(topic *kafka.Topic) []int32 {
	partitions := make([]int32, len(topic.Partitions))
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

func (s Survey) find(ctx context.Context, topic *kafka.Topic, partitions []int32) ([]finding, error) {
	saved, err := s.Store.Positions(ctx, s.Ref, partitions)
	if err != nil {
		return nil, err
	}
	// The end is read first: whatever is written while the rest is asked for lies after it.
	ends, err := s.Cluster.Offsets(ctx, topic, partitions, kafka.End)
	if err != nil {
		return nil, err
	}
	oldest, err := s.Cluster.Offsets(ctx, topic, partitions, kafka.Oldest)
	if err != nil {
		return nil, err
	}
	commits, err := s.Cluster.Committed(ctx, s.Settings.GroupID, topic.Name, partitions)
	if err != nil {
		return nil, err
	}
	findings := make([]finding, len(partitions))
	for i, p := range partitions {
		findings[i].Facts = progress.Facts{
			Identity:  progress.Identity{SubscriptionUID: s.Settings.UID, ClusterID: topic.ClusterID, TopicID: topic.ID},
			Partition: p, GroupID: s.Settings.GroupID, StartFrom: s.Settings.StartFrom,
			Commit: commits[p], Copy: saved.ByPartition[p], Start: saved.Start, Reset: saved.Reset, Oldest: oldest[p], End: ends[p],
		}
		if findings[i].Decision, err = progress.Resume(findings[i].Facts); err != nil {
			return nil, err
		}
	}
	return findings, nil
}

// Begin resolves startFrom for all partitions, unless that has been done.
// A topic that does not exist yet will be read from its beginning.
func (s Survey) Begin(ctx context.Context) error {
	saved, err := s.Store.Positions(ctx, s.Ref, nil)
	if err != nil || saved.Start != nil {
		return err
	}
	start := new(storev1.Start)
	topic, err := s.Cluster.Topic(ctx, s.Settings.Topic, 0)
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	if err == nil {
		findings, err := s.find(ctx, topic, allPartitions(topic))
		if err != nil {
			return err
		}
		start.ClusterId, start.TopicId = topic.ClusterID, topic.ID
		for _, f := range findings {
			start.Offsets = append(start.Offsets, f.Floor())
		}
	}
	return s.Store.Begin(ctx, s.Ref, start)
}

// Preview says where each partition would start, and why. It writes nothing. earlier, which may be nil, spares it some reads.
func (s Survey) Preview(ctx context.Context, earlier *v1.SubscriptionStatus) (*v1.SubscriptionStatus, error) {
	topic, err := s.Cluster.Topic(ctx, s.Settings.Topic, 0)
	if err != nil {
		return nil, err
	}
	findings, err := s.find(ctx, topic, allPartitions(topic))
	if err != nil {
		return nil, err
	}
	status := &v1.SubscriptionStatus{LagTime: timestamppb.Now()}
	for _, f := range findings {
		status.Partitions = append(status.Partitions, &v1.PartitionStatus{
			Partition: f.Partition, Group: int32(s.Settings.GroupOf(f.Partition)), Reason: f.Why,
			Offset: f.Floor(), EndOffset: f.End, Lag: max(f.End-f.Floor(), 0), Generation: f.Generation,
		})
		status.Notices = append(status.Notices, f.Copy.GetNotices()...)
	}
	s.addAges(ctx, topic, status, earlier)
	return status, nil
}
