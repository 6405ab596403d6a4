package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/millrace-io/millrace/dataplane/signin"
)

// DeniedError is a request that Kafka's ACLs refuse.
type DeniedError struct {
	// Right names the operation and the resource, such as `READ on topic "payments"`.
	Right string
}

func (e *DeniedError) Error() string { return "Kafka's ACLs deny this: grant " + e.Right }

// Denied names a missing right on a topic or a group.
func Denied(operation, kind, name string) error {
	return &DeniedError{fmt.Sprintf("%s on %s %q", operation, kind, name)}
}

// IsDenied reports whether err is a DeniedError.
func IsDenied(err error) bool {
	_, ok := errors.AsType[*DeniedError](err)
	return ok
}

// IsRefused reports whether only a person can mend err: a missing right, or a failure to get in that will last.
func IsRefused(err error) bool { return IsDenied(err) || signin.IsRefused(err) }

// Patiently calls try again, for up to limit, while a cluster that answers says that it is not ready.
// It does not wait for one that cannot be reached.
func Patiently(ctx context.Context, limit time.Duration, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		code, _ := errors.AsType[sarama.KError](err)
		switch code {
		case sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer, sarama.ErrOffsetsLoadInProgress,
			sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition, sarama.ErrUnknownTopicOrPartition,
			sarama.ErrOffsetNotAvailable, sarama.ErrUnknownLeaderEpoch, sarama.ErrFencedLeaderEpoch:
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
		if time.Since(start) > limit {
			return err
		}
	}
}
