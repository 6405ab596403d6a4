package recovery_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// reset sends the JSON of a request over REST, and checks the counts in the answer.
func (r *rig) reset(request string, replayed, skipped int64) *v1.ResetSubscriptionResponse {
	r.t.Helper()
	response := new(v1.ResetSubscriptionResponse)
	testenv.Must(r.t, "read the answer", protojson.Unmarshal([]byte(r.rest(http.MethodPost, ":reset", request)), response))
	if response.GetReplayed() != replayed || response.GetSkipped() != skipped {
		r.t.Fatalf("the reset %s answers %v, want %d replayed and %d skipped", request, response, replayed, skipped)
	}
	return response
}

// waitLeft waits until a preview finds this many messages that are not done.
func (r *rig) waitLeft(want int64) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint(want, " messages to be left"), func() error {
		preview, err := r.ResetSubscription(r.t.Context(), &v1.ResetSubscriptionRequest{Name: r.name, To: v1.ResetSubscriptionRequest_LATEST, ValidateOnly: true})
		if err == nil && preview.GetSkipped() != want {
			return fmt.Errorf("a preview says %v", preview)
		}
		return err
	})
}

func (r *rig) commit() kadm.OffsetResponse {
	r.t.Helper()
	commits, err := r.kafka.Commits(r.t.Context(), r.group(), r.id)
	testenv.Must(r.t, "read the commits", err)
	return commits[0]
}

func (r *rig) commitFromOutside(offset int64, metadata string) {
	r.t.Helper()
	testenv.Must(r.t, "commit", r.kafka.Admin.CommitAllOffsets(r.t.Context(), r.group(),
		kadm.Offsets{r.id: {0: {Topic: r.id, At: offset, LeaderEpoch: -1, Metadata: metadata}}}))
}

func resetRunning(r *rig) {
	r.sub.MaxConcurrency = new(int32(2))
	r.kafka.Produce(r.t, r.id, &kgo.Record{Partition: 1, Value: []byte("other")})
	r.define()
	r.expectBodies(0, "other")
	start := time.Now().Add(-10 * time.Hour).Truncate(time.Second)
	for n := range 4 {
		r.kafka.Produce(r.t, r.id, &kgo.Record{Value: []byte(strconv.Itoa(n)), Timestamp: start.Add(time.Duration(n) * time.Hour)})
	}
	r.expectBodies(1, testenv.Numbers(0, 4)...)

	r.reset(`{"to": "EARLIEST", "validateOnly": true}`, 5, 0)
	r.reset(`{"to": "LATEST", "validateOnly": true}`, 0, 0)
	r.reset(`{"to": "EARLIEST", "partitions": [0]}`, 4, 0)
	r.expectBodies(5, testenv.Numbers(0, 4)...)
	r.reset(fmt.Sprintf(`{"time": %q, "partitions": [0]}`, start.Add(90*time.Minute).Format(time.RFC3339)), 2, 0)
	r.expectBodies(9, "2", "3")
	r.reset(`{"offsets": {"1": 0}, "requestId": "once"}`, 1, 0)
	r.expectBodies(11, "other")
	r.run("reset SUB --offset 1:0 --request-id once", 0, "is unchanged", "1 to replay")
	r.reset(fmt.Sprintf(`{"time": %q}`, time.Now().Add(time.Hour).Format(time.RFC3339)), 0, 0)
	r.kafka.Produce(r.t, r.id, &kgo.Record{Partition: 1, Value: []byte("last")})
	r.expectBodies(12, "last")
	r.expectDistinctIDs()
}

// expectDistinctIDs shows that a target which ignores the ids that it has seen would ignore nothing.
func (r *rig) expectDistinctIDs() {
	r.t.Helper()
	seen := map[string]bool{}
	for _, d := range r.target.Deliveries() {
		if seen[d.ID] || d.ID == "" {
			r.t.Errorf("%q came with the Idempotency-Key %q, which is not new", d.Body, d.ID)
		}
		seen[d.ID] = true
	}
}

func resetDisabled(r *rig) {
	r.produce(testenv.Numbers(0, 6)...)
	r.sub.Enabled, r.sub.StartFrom = new(false), v1.Subscription_LATEST.Enum()
	r.define()
	// Before the first start, a reset wins over startFrom.
	r.reset(`{"offsets": {"0": 4}}`, 2, 0)
	r.Enable(r.t, r.id)
	r.expectBodies(0, "4", "5")

	r.Disable(r.t, r.id)
	r.produce(testenv.Numbers(6, 9)...)
	r.reset(`{"to": "EARLIEST"}`, 6, 0)
	if lag, at := r.Status(r.t, r.id).GetLag().GetValue(), r.commit().At; lag != 9 || at != 0 {
		r.t.Errorf("after the reset the lag is %d and Kafka has offset %d, want 9 and 0", lag, at)
	}
	if response := r.reset(`{"to": "LATEST"}`, 0, 9); response.GetPending() != "" {
		r.t.Errorf("it waits for %q", response.GetPending())
	}
	r.produce("9")
	r.Enable(r.t, r.id)
	r.expectBodies(2, "9")

	// Of a reset and an outside commit, the later wins.
	r.Disable(r.t, r.id)
	r.commitFromOutside(2, "")
	r.reset(`{"offsets": {"0": 8}}`, 0, 6)
	r.Enable(r.t, r.id)
	r.expectBodies(3, "8", "9")
	r.Disable(r.t, r.id)
	r.reset(`{"to": "EARLIEST"}`, 10, 0)
	r.commitFromOutside(9, "")
	r.Enable(r.t, r.id)
	r.expectBodies(5, "9")
	r.expectDistinctIDs()
}

// resetLeavesAnothersGroupAlone resets a disabled twin, in another environment, of a subscription that runs.
func resetLeavesAnothersGroupAlone(r *rig) {
	r.produce("0", "1")
	r.define()
	r.settle()
	r.applyIn(r.t, r.id, fmt.Sprintf("{kind: Subscription, id: twin, connection: main, topic: %s, groupId: %s, action: {http: {url: %q}}}", r.id, r.group(), r.target.URL))
	r.run("reset twin --env SUB --to earliest", 0, "The reset is saved, but", `of environment "dev" reads this topic`)
	if at := r.commit().At; at != 2 {
		r.t.Errorf("the group of the one that runs is at offset %d, want 2", at)
	}
	r.Disable(r.t, r.id)
	r.run("enable twin --env SUB", 0)
	r.expectBodies(2, "0", "1")
}

func resetOutlastsALateCommit(r *rig) {
	r.produce(testenv.Numbers(0, 3)...)
	r.define()
	r.expectBodies(0, testenv.Numbers(0, 3)...)
	r.Disable(r.t, r.id)
	late := r.commit()

	r.reset(`{"to": "EARLIEST"}`, 3, 0)
	r.commitFromOutside(late.At, late.Metadata)
	if lag := r.Status(r.t, r.id).GetLag().GetValue(); lag != 3 {
		r.t.Errorf("after the old owner's commit the lag is %d, want 3", lag)
	}
	r.Enable(r.t, r.id)
	r.expectBodies(3, testenv.Numbers(0, 3)...)
}

// resetUnderARun has the old owner finish a run, and commit it, after the reset is saved.
func resetUnderARun(r *rig) {
	r.produce("0", "1")
	r.define()
	r.expectBodies(0, "0", "1")
	released := make(chan struct{})
	r.target.Answer(holdUntil(released))
	r.produce("2", "3")
	r.target.Wait(r.t, 3)

	answered := make(chan error, 1)
	go func() {
		_, err := r.ResetSubscription(r.t.Context(), &v1.ResetSubscriptionRequest{Name: r.name, Offsets: map[int32]int64{0: 1}})
		answered <- err
	}()
	r.waitLeft(3)
	close(released)
	testenv.Must(r.t, "reset", <-answered)
	// The old owner may start one more run before it hears of the reset.
	testenv.Eventually(r.t, "the replay", func() error {
		got := testenv.Bodies(r.target.Deliveries())
		if len(got) < 6 || fmt.Sprint(got[len(got)-3:]) != "[1 2 3]" {
			return fmt.Errorf("the target got %q", got)
		}
		return nil
	})
	r.settle()
	r.expectDistinctIDs()
}

func resetRefusals(r *rig) {
	r.produce("0", "1")
	r.define()
	r.expectBodies(0, "0", "1")
	const earliest = v1.ResetSubscriptionRequest_EARLIEST
	for _, c := range []struct {
		request *v1.ResetSubscriptionRequest
		code    codes.Code
		part    string
	}{
		{&v1.ResetSubscriptionRequest{}, codes.InvalidArgument, "exactly one"},
		{&v1.ResetSubscriptionRequest{To: earliest, Time: timestamppb.Now()}, codes.InvalidArgument, "exactly one"},
		{&v1.ResetSubscriptionRequest{Offsets: map[int32]int64{0: -1}}, codes.InvalidArgument, "negative"},
		{&v1.ResetSubscriptionRequest{Offsets: map[int32]int64{0: 0, 1: 1}}, codes.FailedPrecondition, "from 0 to 0"},
		{&v1.ResetSubscriptionRequest{To: earliest, Partitions: []int32{0, 2}}, codes.FailedPrecondition, "no partition 2"},
	} {
		c.request.Name = r.name
		_, err := r.ResetSubscription(r.t.Context(), c.request)
		testenv.ExpectError(r.t, err, c.code, c.part)
	}
	r.produce("2")
	r.expectBodies(2, "2")
}

func sqlWritesAgain(r *rig) {
	r.sub.Format = v1.Format_JSON.Enum()
	into := func(column string) {
		r.sub.Action = &v1.Action{Kind: &v1.Action_Sql{Sql: &v1.SqlAction{
			Dsn: "sqlite:records.db", Table: "t", Columns: map[string]string{"n": column}, CreateTable: true,
		}}}
		r.define()
	}
	r.produce(`{"n": 1}`, `{"n": 2}`, `{"n": "three"}`)
	into("int(value.n)")
	r.settle()
	db, err := sql.Open("sqlite", filepath.Join(r.dataDir, "databases", "dev", "records.db")+"?_pragma=busy_timeout(30000)")
	testenv.Must(r.t, "open the file", err)
	defer db.Close()
	expectRows := func(want string) {
		r.t.Helper()
		testenv.Eventually(r.t, "the rows "+want, func() error {
			var got string
			err := db.QueryRowContext(r.t.Context(), "SELECT group_concat(n, ' ' ORDER BY n) FROM t").Scan(&got)
			if err == nil && got != want {
				return fmt.Errorf("they are %s", got)
			}
			return err
		})
	}
	expectRows("1 2")

	r.reset(`{"to": "EARLIEST"}`, 3, 0)
	expectRows("1 1 2 2")
	r.settle()

	// Two redrives, so that the second meets the position of the first.
	into(`value.n == "three" ? 3 : value.n`)
	r.redrive(&v1.RedriveDeadLettersRequest{Ids: []string{"0-1"}}, 1, 0, 0)
	expectRows("1 1 2 2 3")
	r.redrive(&v1.RedriveDeadLettersRequest{All: true}, 1, 0, 0)
	expectRows("1 1 2 2 3 3")
}
