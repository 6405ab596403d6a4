package fetch

import (
	"context"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/kafka"
)

// Glance makes one fetch, outside any reader and budget. It returns the committed messages among the offsets
// from..next-1: about as many as fit in bytes, and at least one batch's. Clone those that are kept.
func Glance(ctx context.Context, cluster *kafka.Cluster, topic *kafka.Topic, partition int32, from int64, bytes int32) (messages []event.Message, next int64, err error) {
	raw, err := cluster.FetchNow(ctx, topic, partition, from, bytes)
	if err != nil {
		return nil, 0, err
	}
	var b block
	b.read(raw, partition, from)
	return b.messages[b.search(from):], b.next, nil
}
