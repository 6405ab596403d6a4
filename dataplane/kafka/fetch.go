package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxFetchResponse leaves room beside the largest batch.
const maxFetchResponse = 144 << 20

// FetchRequest reads committed messages, with no session.
type FetchRequest struct{ kmsg.FetchRequest }

// NewFetchRequest returns one for no partitions, which the broker does not hold.
func NewFetchRequest(maxBytes int32) *FetchRequest {
	const readCommitted = 1
	r := &FetchRequest{kmsg.NewFetchRequest()}
	r.Version, r.ReplicaID, r.MaxBytes, r.IsolationLevel, r.SessionEpoch = 11, -1, maxBytes, readCommitted, -1
	return r
}

// Add asks for a partition.
func (r *FetchRequest) Add(topic string, partition, epoch int32, offset int64, bytes int32) {
	i := slices.IndexFunc(r.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == topic })
	if i < 0 {
		i, r.Topics = len(r.Topics), append(r.Topics, kmsg.FetchRequestTopic{Topic: topic})
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = partition, epoch, offset, bytes
	r.Topics[i].Partitions = append(r.Topics[i].Partitions, p)
}

// Fetch leaves the batches as they came. sarama would decompress all of them at once, with no bound on their sum.
func (c *Conn) Fetch(ctx context.Context, request *FetchRequest) (*kmsg.FetchResponse, error) {
	response := &kmsg.FetchResponse{Version: request.Version}
	err := c.exchange(ctx, &request.FetchRequest, response)
	if err == nil && response.ErrorCode != 0 {
		err = sarama.KError(response.ErrorCode)
	}
	return response, err
}

// exchange makes a request past sarama, of a version with no tagged fields in its headers.
func (c *Conn) exchange(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	if err := c.Connect(ctx); err != nil {
		return err
	}
	// sarama reads from the socket only while it awaits an answer of its own.
	return c.Do(ctx, func(*sarama.Broker) error {
		if _, err := c.stream.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, request, 0)); err != nil {
			return err
		}
		body, err := readFrame(c.stream, maxFetchResponse)
		if err != nil {
			return err
		}
		return response.ReadFrom(body)
	})
}

// FetchError is the error in a partition's part of an answer, or nil.
func FetchError(topic string, answer *kmsg.FetchResponseTopicPartition) error {
	switch code := sarama.KError(answer.ErrorCode); code {
	case sarama.ErrNoError:
		return nil
	case sarama.ErrTopicAuthorizationFailed:
		return Denied("READ", "topic", topic)
	default:
		return code
	}
}

// FetchNow makes a fetch that the broker does not hold, and that may therefore use a shared connection.
func (c *Cluster) FetchNow(ctx context.Context, topic *Topic, partition int32, offset int64, bytes int32) (*kmsg.FetchResponseTopicPartition, error) {
	ctx, cancel := context.WithTimeout(ctx, c.CallTimeout())
	defer cancel()
	at := topic.Partitions[partition]
	conn, giveBack, err := c.borrow(ctx, at.Leader)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	request := NewFetchRequest(bytes)
	request.Add(topic.Name, partition, at.Epoch, offset, bytes)
	response, err := conn.Fetch(ctx, request)
	if err != nil {
		return nil, err
	} else if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, fmt.Errorf("the answer is empty: %w", sarama.ErrThrottlingQuotaExceeded)
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, FetchError(topic.Name, answer)
}
