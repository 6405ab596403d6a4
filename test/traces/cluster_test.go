package traces_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestFollowingAcrossWorkersAndRestarts(t *testing.T) {
	t.Parallel()
	etcd := testenv.StartEtcd(t, 1).URLs()
	r := newRig(t, testenv.StartControlPlane(t, etcd)).in(t, "shop", 2)
	r.set("", &v1.CategoryLevels{Action: v1.Trace_INFO, Cluster: v1.Trace_INFO})
	request := only(v1.Trace_ACTION)
	request.Cursor, request.PageSize, request.Wait = r.list(request).GetCursor(), 7, durationpb.New(30*time.Second)
	follower := r.server.Command("traces", "--env", r.env, "--follow", "--all", "--category", "action").Start(t, func() error { return nil })

	// The levels and the cursor are older than both workers.
	first := testenv.StartWorker(t, etcd, "--log-format", "json")
	r.apply(`{id: s, READS, maxConcurrency: 2, action: {http: {url: TARGET}}}`)
	r.expect(nil, "CLAIMED", "CLAIMED")
	testenv.StartWorker(t, etcd)
	if got := r.expect(nil, "CLAIMED", "CLAIMED", "RELEASED", "CLAIMED"); got[2].GetWorker() == got[3].GetWorker() {
		t.Errorf("the hand-off is %v", got)
	}

	next := map[int32]int64{}
	round := func() {
		const count = 20
		for i := range int32(count) {
			r.kafka.Produce(t, r.env, &kgo.Record{Partition: i % 2, Value: []byte("good")})
		}
		for read := 0; read < count; {
			page := r.list(request)
			if request.Cursor, read = page.GetCursor(), read+len(page.GetTraces()); len(page.GetTraces()) == 0 || len(page.GetTraces()) > 7 {
				t.Fatalf("after %d entries came the page %v", read, page)
			}
			for _, entry := range page.GetTraces() {
				if entry.GetOffset() != next[entry.GetPartition()] {
					t.Fatalf("got %v, want the offsets %v", entry, next)
				}
				next[entry.GetPartition()]++
			}
		}
		testenv.Eventually(t, "the command to follow", func() error {
			if got := strings.Count(follower.Log(t), "attempt 1: succeeded"); got != int(next[0]+next[1]) {
				return fmt.Errorf("it shows %d attempts", got)
			}
			return nil
		})
	}
	round()
	r.server.Restart(t)
	round()
	latest := r.list(&v1.ListTracesRequest{PageSize: 30}).GetTraces()
	if len(latest) != 30 || !slices.IsSortedFunc(latest, func(a, b *v1.Trace) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) }) {
		t.Errorf("the latest entries are %v", latest)
	}
	follower.Stop(t)

	id := r.WorkerID(t, first)
	first.Kill(t)
	if page := r.list(nil); !slices.Equal(page.GetUnreachableWorkers(), []string{id}) || len(page.GetTraces()) == 0 {
		t.Errorf("with worker %s dead, got %v", id, page)
	}
	for line := range strings.Lines(first.Log(t)) {
		var entry struct{ Time, Level, Msg, Worker string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "registered" && entry.Worker != id {
			t.Errorf("the worker logged %s", line)
		}
	}
	testenv.ExpectParts(t, first.Log(t), `"msg":"registered"`)
}
