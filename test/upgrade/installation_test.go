//go:build integration

package upgrade_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	password = "open-sesame"

	manifest = `
{kind: Environment, id: dev, variables: {TARGET: "$target"}}
---
{kind: Environment, id: prod, protected: true, variables: {TARGET: "$target"}}
---
{kind: Secret, id: token, value: ` + password + `}
---
{kind: Connection, id: main, brokers: "$broker"}
---
{kind: Schema, id: word, format: AVRO, text: '"string"'}
---
kind: Flow
id: send
steps:
  - id: post
    action: {http: {url: "${var.TARGET}/flow", headers: {Authorization: "Bearer ${secret.token}"}}}
---
{kind: Subscription, id: $name-flow, $common, action: {flow: {id: send}}}
---
{kind: Subscription, id: $name-http, $common, action: {http: {url: "${var.TARGET}/http", headers: {Authorization: "Bearer ${secret.token}"}}}}
---
{kind: Subscription, id: $name-rows, $common, action: {sql: {$database, table: payments, columns: {body: text}}}}
`
	common = `connection: main, topic: $name, enabled: true, ordering: KEY, maxConcurrency: 4, maxInFlight: 4,
  retry: {maxAttempts: 100, initialBackoff: 1s, maxBackoff: 3s}`
)

// callers are the subscriptions that call the target, each at the path of its own name.
var callers = []string{"flow", "http"}

// installation is one that a released version fills, and the current build takes over.
type installation struct {
	t *testing.T
	// name is the topic, and the start of each subscription's id.
	name, old string
	kafka     *testenv.Kafka
	target    *testenv.Target
	// server serves the API now.
	server   *testenv.Server
	load     *load
	stopLoad func()
	// mended makes the target take the messages "stuck" and "bad".
	mended atomic.Bool

	backup, viewerToken string
	// shown is what the old client printed of the old server, by command.
	shown map[string]string
}

func newInstallation(t *testing.T, kafka *testenv.Kafka, old, name string) *installation {
	in := &installation{t: t, name: name, old: old, kafka: kafka, target: testenv.StartTarget(t), backup: filepath.Join(t.TempDir(), "backup")}
	kafka.CreateTopic(t, name, partitions)
	in.load = &load{t: t, producer: kafka.Client(t), topic: name}
	in.target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
		if in.mended.Load() {
			return testenv.Reply{}
		}
		return testenv.Reply{Status: map[string]int{"bad": http.StatusBadRequest, "stuck": http.StatusInternalServerError}[string(d.Body)]}
	})
	return in
}

func (in *installation) id(kind string) string { return in.name + "-" + kind }

func (in *installation) run(binary string, args ...string) string {
	in.t.Helper()
	return in.runWith(binary, "", args...)
}

func (in *installation) runWith(binary, stdin string, args ...string) string {
	in.t.Helper()
	call := in.server.Command(args...)
	call.Binary, call.Stdin = binary, stdin
	result := call.Run(in.t)
	if result.ExitCode != 0 {
		in.t.Fatalf("%s: %+v", args, result)
	}
	return result.Stdout
}

// store has the old version store one of everything. It leaves the load running, with a message that is not done
// below ones that are in every partition, and with an open dead letter.
func (in *installation) store(database string) {
	t, client := in.t, in.server.Client(in.t)
	text := strings.NewReplacer("$name", in.name, "$target", in.target.URL, "$broker", in.kafka.Addrs[0], "$database", database).
		Replace(strings.ReplaceAll(manifest, "$common", common))
	in.runWith(in.old, text, "apply", "-f", "-")
	in.runWith(in.old, "{kind: Secret, id: token, value: other}", "apply", "-f", "-", "--env", "prod")
	in.run(in.old, "deploy", "--from", "dev", "--to", "prod")
	in.run(in.old, "variable", "set", "--env", "prod", "REGION=eu")
	in.run(in.old, "reset", in.id("http"), "--to", "earliest")
	token, err := client.CreateToken(t.Context(), &v1.CreateTokenRequest{
		TokenId: "watcher", Token: &v1.Token{Grants: []*v1.Grant{{Role: v1.Grant_VIEWER, Environments: []string{"dev"}}}},
	})
	testenv.Must(t, "make a token", err)
	in.viewerToken = token.GetValue()

	in.kafka.Produce(t, in.name, &kgo.Record{Key: []byte("bad"), Value: []byte("bad")})
	for partition := range int32(partitions) {
		in.kafka.Produce(t, in.name, &kgo.Record{Partition: partition, Key: []byte("stuck"), Value: []byte("stuck")})
	}
	in.stopLoad = in.load.start()
	in.awaitProgress()
	for _, kind := range callers {
		client.WaitStatus(t, in.id(kind), "with a dead letter", func(s *v1.SubscriptionStatus) bool { return s.GetDeadLetters().GetOpen() == 1 })
	}
	in.run(in.old, "backup", in.backup)
	in.shown = map[string]string{}
	for _, command := range []string{"export", "export --env prod", "history --env prod -o json", "token list -o json"} {
		in.shown[command] = in.run(in.old, strings.Fields(command)...)
	}
}

// awaitProgress waits until the messages that are written next have come to the target, and the stuck ones have been tried.
func (in *installation) awaitProgress() {
	in.t.Helper()
	from, next := len(in.target.Deliveries()), int(in.load.count.Load())
	testenv.Eventually(in.t, "new messages in every partition", func() error {
		seen := map[string]bool{}
		for _, d := range in.target.Deliveries()[from:] {
			if n, err := strconv.Atoi(string(d.Body)); err != nil && string(d.Body) == "stuck" || n >= next {
				seen[fmt.Sprint(d.Path, d.Partition, err == nil)] = true
			}
		}
		if len(seen) < 2*len(callers)*partitions {
			return fmt.Errorf("there are only %v", seen)
		}
		return nil
	})
}

// awaitOwner waits until a worker has its share of the partitions, and all of them move.
func (in *installation) awaitOwner(worker *testenv.Server) {
	in.t.Helper()
	client := in.server.Client(in.t)
	id := client.WorkerID(in.t, worker)
	testenv.Eventually(in.t, "the worker to get partitions", func() error {
		held := 0
		for _, kind := range []string{"flow", "http", "rows"} {
			held += len(testenv.Owners(client.Status(in.t, in.id(kind)))[id])
		}
		if held < partitions {
			return fmt.Errorf("it has %d", held)
		}
		return nil
	})
	in.awaitProgress()
}

// check uses, on the current build, all that the old version stored.
func (in *installation) check(db *testenv.Database) {
	t := in.t
	for command, before := range in.shown {
		if now := in.run(in.old, strings.Fields(command)...); now != before {
			t.Errorf("millrace %s printed\n%s\nand prints\n%s", command, before, now)
		}
	}
	in.run(current, "rollback", "1", "--env", "prod")
	if variables := in.run(current, "variable", "list", "--env", "prod"); strings.Contains(variables, "REGION") || !strings.Contains(variables, "TARGET") {
		t.Errorf("after the rollback, the variables are\n%s", variables)
	}

	in.stopLoad()
	in.mended.Store(true)
	viewer := in.server.ClientWithToken(t, in.viewerToken)
	for _, kind := range callers {
		letters, err := viewer.ListDeadLetters(t.Context(), &v1.ListDeadLettersRequest{Parent: testenv.SubscriptionName(in.id(kind))})
		if err != nil || len(letters.GetDeadLetters()) != 1 {
			t.Errorf("the old token sees the dead letters %v, %v", letters, err)
		}
		in.run(current, "dead-letters", "redrive", in.id(kind), "--all")
		viewer.WaitStatus(t, in.id(kind), "with no dead letter", func(s *v1.SubscriptionStatus) bool { return s.GetDeadLetters().GetOpen() == 0 })
	}
	in.expectEachOnce(db)
}

func (in *installation) expectEachOnce(db *testenv.Database) {
	t, count := in.t, int(in.load.count.Load())
	t.Helper()
	for _, kind := range []string{"flow", "http", "rows"} {
		in.kafka.WaitCommitted(t, "millrace.dev."+in.id(kind), in.name)
	}
	for _, kind := range callers {
		var numbers []int
		last, stuckIDs, bad := map[int]int{}, map[string]bool{}, 0
		for _, d := range in.target.Deliveries() {
			n, _ := strconv.Atoi(string(d.Body))
			switch {
			case d.Path != "/"+kind:
			case d.Header.Get("Authorization") != "Bearer "+password:
				t.Fatalf("%s: a call came with %v", kind, d.Header)
			case string(d.Body) == "stuck":
				stuckIDs[d.ID] = true
			case string(d.Body) == "bad":
				bad++
			case n < last[n%keys]:
				t.Fatalf("%s: %d came after %d, which has the same key", kind, n, last[n%keys])
			default:
				last[n%keys] = n
				numbers = append(numbers, n)
			}
		}
		slices.Sort(numbers)
		if distinct := len(slices.Compact(slices.Clone(numbers))); len(numbers) != count || distinct != count {
			t.Errorf("%s: %d messages made %d calls, for %d different ones", kind, count, len(numbers), distinct)
		}
		if len(stuckIDs) != partitions || bad != 2 {
			t.Errorf("%s: the %d stuck messages had the keys %v, and the one that was redriven came %d times", kind, partitions, stuckIDs, bad)
		}
	}
	want := fmt.Sprintf("%d|%d", count+partitions+1, count+2)
	if got := db.Rows(t, "SELECT count(*), count(DISTINCT body) FROM payments"); got[0] != want {
		t.Errorf("the table has %s rows and different rows, want %s", got[0], want)
	}
}
