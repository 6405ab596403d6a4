package e2e_test

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/testenv"
)

func casesAt(path string) string {
	return `{kind: Subscription, id: s, connection: main, topic: "${var.TOPIC}", enabled: true, startFrom: EARLIEST,
  action: {http: {url: "${var.URL}/` + path + `", headers: {Authorization: "Bearer ${secret.token}"}}}}`
}

func TestFromDevelopmentToProductionAndBack(t *testing.T) {
	r, ctx := standalone(t, 1), t.Context()
	r.applyIn("dev", `
{kind: Environment, id: dev, variables: {TOPIC: absent, URL: "<target>/dev"}}
---
{kind: Environment, id: prod, protected: true}
---
{kind: Secret, id: token, value: of-dev}
---
`+casesAt("v1"))
	deploy := []string{"deploy", "--from", "dev", "--to", "prod"}
	testenv.ExpectParts(t, r.millrace(6, deploy...), "+topic: ${var.TOPIC}", "Missing variables: TOPIC, URL", "Missing secrets: token")
	_, err := r.CreateDeployment(ctx, &v1.CreateDeploymentRequest{Parent: production, From: testenv.Dev})
	testenv.ExpectError(t, err, codes.FailedPrecondition, "the variables TOPIC, URL, and the secrets token")

	// This manifest does not say protected, and so leaves it.
	r.applyIn("prod", `
{kind: Environment, id: prod, variables: {TOPIC: payments, URL: "<target>/prod"}}
---
{kind: Secret, id: token, value: of-prod}`)
	testenv.ExpectParts(t, r.millrace(9, "diff", "--from", "dev", "--to", "prod"), "2 to add")
	testenv.ExpectParts(t, r.millrace(0, append(deploy, "-m", "first")...), "subscription/s added", "revision 2")
	r.millrace(0, "diff", "--from", "dev", "--to", "prod")
	const s = production + "/subscriptions/s"
	if sub, err := r.GetSubscription(ctx, &v1.GetSubscriptionRequest{Name: s}); sub.GetStatus().GetState() != v1.SubscriptionStatus_DISABLED {
		t.Fatalf("a new subscription is %v, %v", sub, err)
	}
	r.millrace(0, "enable", "s", "--env", "prod")
	r.produce("one")
	if got := r.target.Wait(t, 1)[0].Header.Get("Authorization"); got != "Bearer of-prod" {
		t.Errorf("the target got %q", got)
	}

	const how = "millrace deploy --from ENV --to prod"
	testenv.ExpectError(t, r.tryApplyIn("prod", casesAt("edited")), codes.FailedPrecondition, how)
	testenv.ExpectError(t, r.tryApplyIn("prod", "{kind: Environment, id: prod, protected: false}\n---\n"+casesAt("edited")), codes.FailedPrecondition, how)
	_, err = r.DeleteConnection(ctx, &v1.DeleteConnectionRequest{Name: production + "/connections/main"})
	testenv.ExpectError(t, err, codes.FailedPrecondition, how)
	r.applyIn("prod", `{kind: Secret, id: token, value: rotated}`)

	// A deployment insists on the difference that was shown, whichever side has changed.
	for _, change := range []func(){
		func() { testenv.Must(t, "set", r.setVariable("prod", "UNUSED", "x")) },
		func() {
			r.applyIn("dev", strings.Replace(casesAt("v2"), "enabled: true", "enabled: false", 1)+"\n---\n{kind: Schema, id: new, format: AVRO, text: '\"int\"'}")
		},
	} {
		shown, err := r.DiffDeployment(ctx, &v1.DiffDeploymentRequest{Parent: production, From: testenv.Dev})
		testenv.Must(t, "diff", err)
		change()
		_, err = r.CreateDeployment(ctx, &v1.CreateDeploymentRequest{Parent: production, From: testenv.Dev, Etag: shown.GetEtag()})
		testenv.ExpectError(t, err, codes.Aborted, "since the difference was shown")
	}
	_, answer := r.REST(t, http.MethodPost, "/v1/environments/prod/deployments", `{"from": "environments/dev"}`)
	testenv.ExpectParts(t, answer, `"environments/prod/deployments/4"`, `"CHANGED"`, `\n-    url: ${var.URL}/v1\n+    url: ${var.URL}/v2\n`)
	r.produce("two")
	r.expectPaths("/prod/v1 one", "/prod/v2 two")

	testenv.ExpectParts(t, r.millrace(0, "rollback", "--env", "prod"), "schema/new is kept", "revision 5")
	r.produce("three")
	r.expectPaths("/prod/v1 one", "/prod/v2 two", "/prod/v1 three")
	_, answer = r.REST(t, http.MethodPost, "/v1/environments/prod/deployments/2:rollback", `{"prune": true}`)
	testenv.ExpectParts(t, answer, `"REMOVED"`, `-  UNUSED: x`)
	if env, err := r.GetEnvironment(ctx, &v1.GetEnvironmentRequest{Name: production}); !env.GetProtected() || len(env.GetVariables()) != 2 {
		t.Errorf("after the rollback: %v, %v", env, err)
	}
	testenv.ExpectParts(t, r.millrace(0, "history", "--env", "prod"), "admin  rollback:2", "admin  environment:dev", "admin  settings", "first")
	_, answer = r.REST(t, http.MethodGet, "/v1/environments/prod/deployments/3", "")
	testenv.ExpectParts(t, answer, `"SETTINGS"`, `+  UNUSED: x`)
	page, err := r.ListDeployments(ctx, &v1.ListDeploymentsRequest{Parent: production, PageSize: 4})
	testenv.Must(t, "list", err)
	if page, err = r.ListDeployments(ctx, &v1.ListDeploymentsRequest{Parent: production, PageToken: page.GetNextPageToken()}); len(page.GetDeployments()) != 2 {
		t.Errorf("the second page is %v, %v", page, err)
	}
	_, answer = r.REST(t, http.MethodGet, "/v1/environments/prod/auditEntries", "")
	testenv.ExpectParts(t, answer, "CreateDeployment", "RollbackDeployment", "ChangeVariables", `"variables.UNUSED"`)
}

func TestAnExportAppliesAgainAndAFolderDeploys(t *testing.T) {
	r, ctx := standalone(t, 1), t.Context()
	amount := func(of string) string {
		return `{kind: Schema, id: amount, format: AVRO, text: '{"type": "fixed", "name": "Amount", "size": ` + of + `}'}`
	}
	r.applyIn("dev", amount("1")+`
---
{kind: Schema, id: order, format: AVRO, text: '["null", "Amount"]', references: [{name: Amount, id: amount}]}
---
{kind: Environment, id: test}
---
{kind: Environment, id: prod}`)
	r.applyIn("dev", amount("2")+`
---
{kind: Subscription, id: s, connection: main, topic: payments, format: AVRO, schema: {id: amount, version: 2}, action: {http: {url: "<target>"}}}`)
	export := func(env string) string {
		return strings.Replace(r.millrace(0, "export", "--env", env), "id: "+env, "id: ENV", 1)
	}
	dir := filepath.Join(t.TempDir(), "definitions")
	r.millrace(0, "export", "--dir", dir)
	if applied := r.millrace(0, "apply", "-f", dir); strings.Count(applied, "unchanged") != 5 {
		t.Errorf("applying an export:\n%s", applied)
	}
	r.millrace(0, "apply", "-f", dir, "--env", "test")

	// Here version 2 of the schema is another, and a subscription that the folder lacks names it.
	r.applyIn("prod", amount("1"))
	r.applyIn("prod", amount("9")+`
---
{kind: Connection, id: main, brokers: "<broker>"}
---
{kind: Subscription, id: old, connection: main, topic: payments, format: AVRO, schema: {id: amount, version: 2}, action: {http: {url: "<target>"}}}`)
	edited := export("prod")
	testenv.ExpectParts(t, r.millrace(2, "deploy", "-f", dir, "--to", "prod"), "environment/dev is skipped", "subscription/old: names a version")
	r.millrace(0, "deploy", "-f", dir, "--to", "prod", "--prune")
	if dev := export("dev"); export("test") != dev || export("prod") != dev {
		t.Errorf("dev:\n%s\ntest:\n%s\nprod:\n%s", dev, export("test"), export("prod"))
	}
	// What the edits had left became revision 1.
	_, err := r.RollbackDeployment(ctx, &v1.RollbackDeploymentRequest{Name: production + "/deployments/1", Prune: true})
	if got := export("prod"); got != edited {
		t.Errorf("after the rollback (%v):\n%s\nwant:\n%s", err, got, edited)
	}

	bad := "kind: Subscription\nid: bad\nconnection: main\ntopic: ${var.NOPE}\naction: {http: {url: 'http://h/?token=hunter2'}}\n"
	testenv.Must(t, "write", os.WriteFile(filepath.Join(dir, "bad.yaml"), []byte(bad), 0o600))
	refusal := r.millrace(6, "diff", "-f", dir, "--to", "test")
	if testenv.ExpectParts(t, refusal, `bad.yaml:4: topic: variable "NOPE" is not set`, "bad.yaml:5"); strings.Contains(refusal, "hunter2") {
		t.Errorf("a credential is shown:\n%s", refusal)
	}
}

func TestTheEdgesOfADeployment(t *testing.T) {
	r, ctx := standalone(t, 1), t.Context()
	request := func(manifests string) *v1.DiffDeploymentRequest {
		return &v1.DiffDeploymentRequest{Parent: production, Resources: r.manifests(manifests)}
	}
	diff := func(manifests string) *v1.Difference {
		t.Helper()
		difference, err := r.DiffDeployment(ctx, request(manifests))
		testenv.Must(t, "diff", err)
		return difference
	}
	deploy := func(manifests, etag string) error {
		_, err := r.CreateDeployment(ctx, &v1.CreateDeploymentRequest{Parent: production, Resources: r.manifests(manifests), Etag: etag})
		return err
	}
	r.applyIn("prod", `[{kind: Environment, id: prod, protected: true, variables: {URL: "<target>"}}, {kind: Connection, id: main, brokers: "<broker>"}]`)

	// A job that lost its answer runs again with the etag that was reviewed.
	testenv.Must(t, "set", r.setVariable("prod", "NEW", "payments"))
	const added = `{kind: Subscription, id: added, connection: main, topic: "${var.NEW}", action: {http: {url: "${var.URL}"}}}`
	reviewed := diff(added).GetEtag()
	testenv.Must(t, "deploy", deploy(added, reviewed))
	testenv.Must(t, "deploy again", deploy(added, reviewed))
	testenv.ExpectError(t, deploy(strings.Replace(added, "id: added", "id: other", 1), reviewed), codes.Aborted, "since the difference was shown")

	// Revision 1 has neither the subscription, which stays, nor its variable.
	testenv.Must(t, "set", r.setVariable("prod", "UNUSED", "x"))
	_, err := r.RollbackDeployment(ctx, &v1.RollbackDeploymentRequest{Name: production + "/deployments/1"})
	testenv.Must(t, "roll back", err)
	if env, err := r.GetEnvironment(ctx, &v1.GetEnvironmentRequest{Name: production}); len(env.GetVariables()) != 2 || env.GetVariables()["NEW"] != "payments" {
		t.Errorf("after the rollback: %v, %v", env, err)
	}
	testenv.ExpectError(t, r.tryApplyIn("prod", `{kind: Environment, id: prod}`), codes.InvalidArgument, `uses variable "NEW", which this would remove`)

	// A slip in a script does not widen what is deployed.
	nothing := request(`{kind: Secret, id: token}`)
	nothing.Prune = true
	_, err = r.DiffDeployment(ctx, nothing)
	testenv.ExpectError(t, err, codes.InvalidArgument, `would empty environment "prod"`)
	testenv.ExpectParts(t, r.millrace(2, "deploy", "--from", "dev", "--to", "prod", "--etag", ""), "--etag is empty")
	testenv.ExpectParts(t, r.millrace(2, "deploy", "--from", "prod", "--to", ""), "--to is empty")
	testenv.ExpectParts(t, r.millrace(2, "token", "create", "t", "--role", "viewer", "--expires", ""), "--expires is empty")

	// The first check fails, and the one for credentials is not reached.
	if got := diff(`{kind: Subscription, id: s, overrides: {"a b": {}}, action: {http: {url: "http://u:hunter2@h/"}}}`); strings.Contains(got.String(), "hunter2") {
		t.Errorf("a credential is shown: %v", got)
	}
	if got := diff(strings.Replace(added, "NEW", "NOPE", 1)); !strings.Contains(got.GetChanges()[0].GetDiff(), "+topic: ${var.NOPE}") {
		t.Errorf("a missing variable hides the difference: %v", got)
	}

	// What publishes with a version of a schema names it as surely as what reads with it.
	const publish = `{publish: {connection: main, topic: out, bodyFormat: AVRO, schema: {id: amount, version: 1}}}`
	testenv.Must(t, "deploy", deploy(`[{kind: Schema, id: amount, format: AVRO, text: '"int"'}, {kind: Flow, id: f, steps: [{id: p, action: `+publish+`}]}]`, ""))
	r.applyIn("prod", `{kind: Environment, id: prod, variables: {URL: "<target>", NEW: payments}, onError: `+publish+`}`)
	r.applyIn("dev", `{kind: Schema, id: amount, format: AVRO, text: '"string"'}`)
	_, err = r.CreateDeployment(ctx, &v1.CreateDeploymentRequest{Parent: production, From: testenv.Dev})
	testenv.ExpectError(t, err, codes.InvalidArgument, "flow/f: names a version")
	testenv.ExpectError(t, err, codes.InvalidArgument, "environment/prod.onError: names a version")

	r.applyIn("dev", `[{kind: Connection, id: other, brokers: "127.0.0.1:1"},
  {kind: Subscription, id: copy, connection: main, topic: payments, action: {publish: {connection: other, topic: payments}}}]`)
	testenv.ExpectError(t, r.tryApplyIn("dev", `{kind: Connection, id: other, brokers: "<broker>"}`), codes.InvalidArgument, "would feed itself")
}

func TestASubscriptionThatFailsTheChecksCanStillBeDisabled(t *testing.T) {
	r := cluster(t, 1)
	r.sub.Enabled = new(true)
	r.define()
	etcd, err := store.Dial(store.Etcd{Endpoints: strings.Split(r.etcd.URLs(), ",")})
	testenv.Must(t, "dial", err)
	defer etcd.Close()
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	mirror := store.NewMirror(etcd, slog.New(slog.DiscardHandler))
	following.Go(func() { _ = mirror.Run(ctx) })
	snapshot, err := mirror.Sync(ctx)
	testenv.Must(t, "sync", err)

	name, draft := testenv.SubscriptionName("s"), snapshot.Draft()
	broken := proto.CloneOf(snapshot.Subscriptions[name])
	broken.Topic, broken.Connection = "no topic", "gone"
	draft.Put(name, &storev1.Record{Kind: &storev1.Record_Subscription{Subscription: broken}})
	testenv.Must(t, "commit", etcd.Commit(ctx, draft))

	_, err = r.DisableSubscription(ctx, &v1.DisableSubscriptionRequest{Name: name})
	testenv.Must(t, "disable", err)
	_, err = r.EnableSubscription(ctx, &v1.EnableSubscriptionRequest{Name: name})
	testenv.ExpectError(t, err, codes.InvalidArgument, `connection "gone" does not exist`)
}
