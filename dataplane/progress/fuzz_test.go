package progress_test

import (
	"slices"
	"testing"

	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// Under any limit, the next owner gets the same floor and the lowest of the same ranges: it may repeat, and never skips.
func FuzzMetadataReadsBack(f *testing.F) {
	f.Add(uint32(50), uint16(progress.MaxMetadata), []byte{5, 1, 1, 200})
	f.Add(uint32(0), uint16(70), slices.Repeat([]byte{3, 1}, 100))
	f.Fuzz(func(t *testing.T, floor uint32, limit uint16, steps []byte) {
		p, at := progress.At(us, 1, int64(floor)), int64(floor)
		for _, step := range steps {
			at += int64(step) * int64(step)
			p.Done(at, at+1)
		}
		metadata, whole := progress.Metadata(p.Record(), int(limit)), progress.Metadata(p.Record(), 1<<30)
		if len(metadata) > max(int(limit), len(progress.Metadata(p.Record(), 0))) {
			t.Fatalf("%d bytes under a limit of %d", len(metadata), limit)
		}
		d, err := progress.Resume(progress.Facts{Identity: us, Commit: &progress.Commit{Offset: p.Floor(), Metadata: metadata}, Start: &storev1.Start{}, End: at + 1})
		if err != nil {
			t.Fatal(err)
		}
		got, want := d.Above(), p.Above()
		if metadata != whole {
			want = want[:min(len(got), len(want))]
		}
		if d.Floor() != p.Floor() || !slices.Equal(got, want) {
			t.Errorf("floor %d with %v reads back as %d with %v", p.Floor(), p.Above(), d.Floor(), got)
		}
	})
}
