package grpcaction_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func always(err error) script { return func(context.Context, metadata.MD) error { return err } }

func TestAConflictInDoubtOrWithARetryDelayIsWaitedOut(t *testing.T) {
	s := start(t, "v1")
	for code, plain := range map[codes.Code]v1.Outcome_Value{codes.AlreadyExists: v1.Outcome_REJECTED, codes.Aborted: v1.Outcome_FAILED} {
		a, conflict := s.action(""), status.New(code, "in progress")
		s.answer(always(conflict.Err()))
		expect(t, a, `{}`, plain, "in progress")

		later, _ := conflict.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(3 * time.Second)})
		s.answer(always(later.Err()))
		if got := expect(t, a, `{}`, v1.Outcome_UNAVAILABLE, "in progress"); !got.Busy || got.RetryAfter != 3*time.Second {
			t.Errorf("%v with a delay gives %+v", code, got.Outcome)
		}

		s.answer(always(status.Error(codes.DeadlineExceeded, "too slow")))
		expect(t, a, `{}`, v1.Outcome_FAILED, "too slow")
		s.answer(always(conflict.Err()))
		if got := expect(t, a, `{}`, v1.Outcome_UNAVAILABLE, "in progress"); !got.Busy || !got.InDoubt {
			t.Errorf("%v after a deadline gives %+v", code, got.Outcome)
		}
	}
}

func TestARefusedPasswordIsOfferedOnce(t *testing.T) {
	s := start(t, "v1")
	a := s.action(`"auth":{"basic":{"username":"a","password":"${secret.token}"}}`)
	var offers atomic.Int32
	s.answer(func(context.Context, metadata.MD) error {
		offers.Add(1)
		return status.Error(codes.Unauthenticated, "wrong")
	})
	for range 20 {
		expect(t, a, `{}`, v1.Outcome_UNAVAILABLE, "UNAUTHENTICATED")
	}
	if offers.Load() != 1 {
		t.Errorf("it was offered %d times", offers.Load())
	}
}
