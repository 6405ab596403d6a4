package store

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

var (
	// ErrUnavailable marks a call that etcd did not carry out, and may later. A write may have applied all the same.
	ErrUnavailable = errors.New("etcd is unavailable")
	// ErrRefused marks those of them that etcd has answered, and will answer alike until someone mends it.
	ErrRefused = errors.New("etcd refuses")

	// ErrFull means that etcd has reached its quota, and takes only reads and deletions.
	ErrFull   error = refusalError("etcd is full: compact and defragment it and disarm its alarm, or under standalone restart Millrace")
	errDenied error = refusalError("etcd denies access: give --etcd-user, or the client certificate's name, a role with readwrite on the prefix /millrace/")
	errLimits error = refusalError("etcd's limits are too low: --max-request-bytes and --max-txn-ops must be at least their defaults")
)

type refusalError string

func (e refusalError) Error() string { return string(e) }

func (refusalError) Is(target error) bool { return target == ErrUnavailable || target == ErrRefused }

// unavailable wraps each error of etcd's client.
func unavailable(doing string, err error) error {
	kind := ErrUnavailable
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		kind = ErrFull
	case errors.Is(err, rpctypes.ErrPermissionDenied), errors.Is(err, rpctypes.ErrUserEmpty):
		kind = errDenied
	case errors.Is(err, rpctypes.ErrRequestTooLarge), errors.Is(err, rpctypes.ErrTooManyOps):
		kind = errLimits
	}
	return fmt.Errorf("%s: %w: %w", doing, kind, err)
}
