package progress_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

var (
	us        = progress.Identity{SubscriptionUID: "us", ClusterID: "cluster", TopicID: "topic"}
	them      = progress.Identity{SubscriptionUID: "them", ClusterID: "cluster", TopicID: "topic"}
	oldTopic  = progress.Identity{SubscriptionUID: "us", ClusterID: "cluster", TopicID: "old"}
	elsewhere = progress.Identity{SubscriptionUID: "us", ClusterID: "other", TopicID: "mirrored"}
)

func record(id progress.Identity, generation uint64, offset int64, done ...int64) *storev1.Position {
	p := progress.At(id, generation, offset)
	for _, d := range done {
		p.Done(d, d+1)
	}
	return p.Record()
}

func commit(r *storev1.Position) *progress.Commit {
	return &progress.Commit{Offset: r.GetOffset(), Metadata: progress.Metadata(r, progress.MaxMetadata)}
}

func TestResume(t *testing.T) {
	started := &storev1.Start{ClusterId: "cluster", TopicId: "topic", Offsets: []int64{30}}
	for name, c := range map[string]struct {
		facts      progress.Facts
		floor      int64
		above      progress.Ranges
		generation uint64
		notice     string
	}{
		"first start, LATEST":    {facts: progress.Facts{StartFrom: v1.Subscription_LATEST}, floor: 100},
		"first start, EARLIEST":  {facts: progress.Facts{StartFrom: v1.Subscription_EARLIEST}, floor: 10},
		"an existing group":      {facts: progress.Facts{Commit: &progress.Commit{Offset: 40, Metadata: "java"}}, floor: 40},
		"a rename has no ranges": {facts: progress.Facts{Commit: commit(record(them, 3, 40, 45))}, floor: 40},
		"the start holds":        {facts: progress.Facts{Start: started}, floor: 30},
		"a new partition":        {facts: progress.Facts{Start: started, Partition: 1}, floor: 10},
		"a new topic":            {facts: progress.Facts{Start: &storev1.Start{}}, floor: 10},
		"the adopted commit is no reset": {
			facts: progress.Facts{Start: started, Commit: &progress.Commit{Offset: 30}}, floor: 30,
		},
		"expired offsets": {facts: progress.Facts{Copy: record(us, 0, 50, 60)}, floor: 50, above: progress.Ranges{{From: 60, To: 61}}},
		"commit and copy add up": {
			facts: progress.Facts{Copy: record(us, 0, 50, 55, 70), Commit: commit(record(us, 0, 55, 60))},
			floor: 56, above: progress.Ranges{{From: 60, To: 61}, {From: 70, To: 71}},
		},
		"another subscription's commit": {facts: progress.Facts{Copy: record(us, 0, 50), Commit: commit(record(them, 0, 90))}, floor: 50},
		"an older generation's commit":  {facts: progress.Facts{Copy: record(us, 2, 20), Commit: commit(record(us, 1, 90))}, floor: 20, generation: 2},
		"a newer generation's commit":   {facts: progress.Facts{Copy: record(us, 1, 90), Commit: commit(record(us, 2, 20))}, floor: 20, generation: 2},
		"an outside reset": {
			facts: progress.Facts{Copy: record(us, 0, 50, 60), Commit: &progress.Commit{Offset: 20}}, floor: 20, generation: 1, notice: "reset to offset 20",
		},
		"an outside reset to where an old copy is": {
			facts: progress.Facts{Copy: record(us, 0, 20), Commit: &progress.Commit{Offset: 20}}, floor: 20, generation: 1, notice: "reset to offset 20",
		},
		"an outside reset that keeps the metadata": {
			facts: progress.Facts{Copy: record(us, 0, 50), Commit: &progress.Commit{Offset: 20, Metadata: commit(record(us, 0, 50)).Metadata}},
			floor: 20, generation: 1, notice: "reset to offset 20",
		},
		"a topic created again": {
			facts: progress.Facts{Copy: record(oldTopic, 0, 50), Commit: commit(record(oldTopic, 0, 50))}, floor: 10, generation: 1, notice: "created again",
		},
		"a mirrored commit has no ranges": {facts: progress.Facts{Commit: commit(record(elsewhere, 3, 40, 45))}, floor: 40},
		"a commit that is mirrored back": {
			facts: progress.Facts{Copy: record(us, 0, 50), Commit: commit(record(elsewhere, 0, 70))}, floor: 70, generation: 1, notice: "reset to offset 70",
		},
		"a late start":                       {facts: progress.Facts{Enabled: &progress.Moment{Offset: 80}}, floor: 80},
		"a late start takes over a commit":   {facts: progress.Facts{Enabled: &progress.Moment{Offset: 80}, Commit: &progress.Commit{Offset: 40}}, floor: 40},
		"a new partition on a later cluster": {facts: progress.Facts{LaterCluster: true, Start: started, Partition: 1}, floor: 10},
		"retention":                          {facts: progress.Facts{Copy: record(us, 0, 3, 5)}, floor: 10, notice: "removed 6 unread"},
	} {
		t.Run(name, func(t *testing.T) {
			c.facts.Identity, c.facts.Oldest, c.facts.End = us, 10, 100
			d, err := progress.Resume(c.facts)
			if err != nil {
				t.Fatal(err)
			}
			if d.Floor() != c.floor || !slices.Equal(d.Above(), c.above) || d.Generation != c.generation || d.Identity != us || d.Why == "" || d.NeedsReset {
				t.Errorf("got %+v", d)
			}
			if notices := strings.Join(d.Notices, ";"); (notices == "") != (c.notice == "") || !strings.Contains(notices, c.notice) {
				t.Errorf("the notices are %q, want %q", notices, c.notice)
			}
		})
	}
}

func TestALaterClusterNeedsACommitOrAnEmptyTopic(t *testing.T) {
	f := progress.Facts{Identity: us, LaterCluster: true, StartFrom: v1.Subscription_EARLIEST, Oldest: 10, End: 10}
	if d := resume(t, f); d.NeedsReset || d.Floor() != 10 {
		t.Errorf("an empty partition gives %+v", d)
	}
	f.End = 100
	if d := resume(t, f); !d.NeedsReset {
		t.Errorf("a partition with messages gives %+v", d)
	}
	reset(t, &f, 60)
	if d := resume(t, f); d.NeedsReset || d.Floor() != 60 {
		t.Errorf("a reset gives %+v", d)
	}
}

func TestARewindThatWasSavedInOnePlaceIsFoundAgain(t *testing.T) {
	old := progress.At(us, 0, 200)
	old.Done(210, 220)
	old.Receipt = &storev1.Receipt{Target: 1, DoneCount: 210, WriteTime: 1}
	rewound := old
	if undone := rewound.KeepOnly(progress.Ranges{{To: 100}, {From: 215, To: 230}}); undone != 105 || rewound.Floor() != 100 ||
		!slices.Equal(rewound.Above(), progress.Ranges{{From: 215, To: 220}}) {
		t.Fatalf("the rewind undoes %d, and leaves %+v", undone, rewound)
	}
	rewound.Receipt = &storev1.Receipt{Target: 1, DoneCount: 115, WriteTime: 2}
	d := resume(t, progress.Facts{Identity: us, End: 300, Copy: rewound.Record(), Commit: commit(old.Record())})
	if d.Floor() != 200 || d.Receipt.GetDoneCount() != 210 {
		t.Errorf("it resumes at %d with the receipt %v", d.Floor(), d.Receipt)
	}
}

func TestMetadataLeavesOutOnlyTheHighestRanges(t *testing.T) {
	full := progress.At(us, 0, 0)
	for offset := int64(1); offset < 200_000; offset += 2 {
		full.Done(offset, offset+1)
	}
	c := commit(full.Record())
	if len(c.Metadata) > progress.MaxMetadata || len(c.Metadata) < progress.MaxMetadata-8 {
		t.Errorf("the metadata has %d bytes", len(c.Metadata))
	}
	d, err := progress.Resume(progress.Facts{Identity: us, Commit: c})
	if kept := d.Above(); err != nil || len(kept) < 1000 || !slices.Equal(kept, full.Above()[:len(kept)]) {
		t.Errorf("%d ranges came back, which are not the lowest: %v", len(kept), err)
	}
}

func TestACommitOfANewerFormatIsRefused(t *testing.T) {
	c := &progress.Commit{Offset: 5, Metadata: "millrace:2:abc"}
	if _, err := progress.Resume(progress.Facts{Identity: us, Commit: c}); err == nil || c.Outside(us.ClusterID) {
		t.Errorf("it was read as something else: %v", err)
	}
}

func FuzzCommitMetadata(f *testing.F) {
	f.Add(int64(50), commit(record(us, 1, 50, 55, 70)).Metadata)
	f.Add(int64(0), "millrace:1:")
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		d, err := progress.Resume(progress.Facts{Identity: us, Commit: &progress.Commit{Offset: max(offset, 0), Metadata: metadata}, Start: &storev1.Start{}})
		if err == nil && (d.Floor() < 0 || d.IsDone(d.Floor())) {
			t.Errorf("the floor %d is done", d.Floor())
		}
	})
}
