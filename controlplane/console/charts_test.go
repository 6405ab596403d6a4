package console

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestRatesFromBeforeARestartAreNotKnown(t *testing.T) {
	start := time.Now().Add(-time.Hour)
	history := &v1.History{StartTime: timestamppb.New(start), Step: durationpb.New(10 * time.Second), KnownSince: timestamppb.New(start.Add(25 * time.Second))}
	if got := perSecond(history, []uint32{0, 0, 0, 20}); !slices.Equal(got, []float64{-1, -1, 0, 2}) {
		t.Errorf("the rates are %v", got)
	}
}
