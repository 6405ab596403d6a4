package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// At is the edge before the first message with this timestamp or a later one. Where there is none, its offset is -1.
func At(t time.Time) Edge { return Edge(max(t.UnixMilli(), 0)) }

// CheckPartition fails unless the topic has the partition.
func (t *Topic) CheckPartition(partition int32) error {
	if partition < 0 || int(partition) >= len(t.Partitions) {
		return fmt.Errorf("topic %q has no partition %d: its partitions are 0 to %d", t.Name, partition, len(t.Partitions)-1)
	}
	return nil
}

// FetchNow makes a fetch that the broker does not hold, and that may therefore use a shared connection.
func (c *Cluster) FetchNow(ctx context.Context, topic *Topic, partition int32, offset int64, bytes int32) (*sarama.FetchResponseBlock, error) {
	at := topic.Partitions[partition]
	request := &sarama.FetchRequest{Version: 11, MaxBytes: bytes, Isolation: sarama.ReadCommitted, SessionEpoch: -1}
	request.AddBlock(topic.Name, partition, offset, bytes, at.Epoch)
	response, err := ask(ctx, c, at.Leader, func(b *sarama.Broker) (*sarama.FetchResponse, error) { return b.Fetch(request) })
	if err == nil {
		switch block := response.GetBlock(topic.Name, partition); {
		case block == nil:
			err = sarama.ErrThrottlingQuotaExceeded
		case block.Err == sarama.ErrTopicAuthorizationFailed:
			return nil, Denied("READ", "topic", topic.Name)
		case block.Err != sarama.ErrNoError:
			err = block.Err
		default:
			return block, nil
		}
	}
	return nil, fmt.Errorf("fetching partition %d at offset %d: %w", partition, offset, err)
}

// Topics lists all that the connection may describe, but for Kafka's own.
func (c *Cluster) Topics(ctx context.Context) ([]*Topic, error) {
	response, err := askAny(ctx, c, func(b *sarama.Broker) (*sarama.MetadataResponse, error) {
		return b.GetMetadata(&sarama.MetadataRequest{Version: metadataVersion})
	})
	if err != nil {
		return nil, err
	}
	var topics []*Topic
	for _, t := range response.Topics {
		// One with an error is being created or deleted.
		if topic, err := readTopic(response, t); err == nil && !t.IsInternal {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}
