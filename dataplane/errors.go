package dataplane

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/millrace-io/millrace/dataplane/consume"
	"github.com/millrace-io/millrace/dataplane/deadletter"
	"github.com/millrace-io/millrace/internal/store"
)

// invalidRequestError marks an error as the caller's fault.
type invalidRequestError struct{ error }

// deleted is for what the control plane found, and this worker's newer mirror lacks.
func deleted(name string) error { return fmt.Errorf("%s has been deleted", name) }

// relayError is the one place where a worker's errors become gRPC statuses.
//
// UNAVAILABLE tells the control plane to try another worker, so it is only for trouble that another worker may not have.
// An error from Kafka would be the same on every worker, and is FAILED_PRECONDITION. That is why the relay service does
// not share the public API's mapping, which takes an error that it does not know for a fault of the server.
func relayError(err error) error {
	if err == nil {
		return nil
	}
	code := codes.FailedPrecondition
	_, invalid := errors.AsType[invalidRequestError](err)
	switch {
	case invalid, errors.Is(err, deadletter.ErrPageToken):
		code = codes.InvalidArgument
	case errors.Is(err, deadletter.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, consume.ErrNotReading):
		code = codes.Unavailable
	}
	return status.Error(code, err.Error())
}
