package deadletter

import (
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/dataplane/progress"
)

func TestRangesAreCutAsSetsAre(t *testing.T) {
	const size = 40
	random := rand.New(rand.NewPCG(1, 2))
	some := func() (r progress.Ranges) {
		for range random.IntN(6) {
			from := random.Int64N(size)
			r.Add(from, from+random.Int64N(8))
		}
		return r
	}
	for range 2000 {
		a, b, from, to := some(), some(), random.Int64N(size), random.Int64N(size)
		part, rest, outside := within(a, from, to), without(a, b), Offsets{3: a}.Outside(3)
		for offset := range int64(size + 8) {
			in := a.Contains(offset)
			if part.Contains(offset) != (in && from <= offset && offset < to) || rest.Contains(offset) != (in && !b.Contains(offset)) || outside.Contains(offset) == in {
				t.Fatalf("at %d, %v has %v within %d..%d, %v without %v, and %v outside", offset, a, part, from, to, rest, b, outside)
			}
		}
	}
}

func TestSinceAndUntilPartTheLettersExactly(t *testing.T) {
	for at, first := range map[time.Time]int64{time.UnixMilli(5): 5, time.UnixMilli(5).Add(1): 6, time.UnixMilli(6).Add(-1): 6} {
		for millis := int64(4); millis < 8; millis++ {
			early, late := tooEarly(&Criteria{Since: timestamppb.New(at)}, millis), tooLate(&Criteria{Until: timestamppb.New(at)}, millis)
			if early != (millis < first) || late == early {
				t.Errorf("around %v, a letter of %d ms is too early: %v, too late: %v", at, millis, early, late)
			}
		}
	}
}
