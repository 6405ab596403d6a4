package progress_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-io/millrace/dataplane/progress"
)

func TestTheTrackerAgreesWithAPlainSet(t *testing.T) {
	const size = 80
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tracker progress.Tracker
		done := make([]bool, size+5)
		for range random.IntN(60) {
			from := random.Int64N(size)
			to := from + random.Int64N(4)
			tracker.Done(from, to)
			for i := from; i < to; i++ {
				done[i] = true
			}
		}
		if want := int64(slices.Index(done, false)); tracker.Floor() != want {
			t.Fatalf("seed %d: the floor is %d, want %d", seed, tracker.Floor(), want)
		}
		left := int64(0)
		for offset, want := range done {
			if tracker.IsDone(int64(offset)) != want {
				t.Fatalf("seed %d: offset %d done: want %v", seed, offset, want)
			}
			if !want {
				left++
			}
		}
		if got := tracker.Left(0, int64(len(done))); got != left {
			t.Fatalf("seed %d: %d are left, want %d", seed, got, left)
		}
		again, err := progress.FromLengths(tracker.Floor(), tracker.Above().Lengths(tracker.Floor()))
		if err != nil || !slices.Equal(again, tracker.Above()) {
			t.Fatalf("seed %d: %v came back as %v, %v", seed, tracker.Above(), again, err)
		}
	}
}
