// Package traces_test checks traces, spans, metrics and logs on real processes. It needs only Go.
package traces_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, command.Main) }

// rig is a server with a broker, and with one environment of a test's own once in has been called.
type rig struct {
	*testenv.Client
	v1.TraceServiceClient
	t      *testing.T
	server *testenv.Server
	kafka  *testenv.EmbeddedKafka
	// env is also the name of the environment's topic.
	env    string
	target *testenv.Target
}

func newRig(t *testing.T, server *testenv.Server) *rig {
	client := server.Client(t)
	return &rig{Client: client, TraceServiceClient: v1.NewTraceServiceClient(client.Conn), t: t, server: server, kafka: testenv.StartEmbeddedKafka(t)}
}

// in makes an environment with the connection "main", a topic and a target, which answers a body of three digits with that status.
func (r *rig) in(t *testing.T, env string, partitions int32) *rig {
	own := *r
	own.t, own.env, own.target = t, env, testenv.StartTarget(t)
	own.target.Answer(func(_ context.Context, d testenv.Delivery) (reply testenv.Reply) {
		if reply.Body = "echo " + d.Header.Get("Authorization"); len(d.Body) == 3 {
			_, _ = fmt.Sscan(string(d.Body), &reply.Status)
		}
		return reply
	})
	r.kafka.CreateTopic(t, env, partitions)
	_, err := r.CreateEnvironment(t.Context(), &v1.CreateEnvironmentRequest{EnvironmentId: env, Environment: new(v1.Environment)})
	testenv.Must(t, "create the environment", err)
	own.apply(`{kind: Connection, id: main, brokers: ["` + r.kafka.Addrs[0] + `"]}`)
	return &own
}

func (r *rig) parent() string { return "environments/" + r.env }

// apply takes a manifest in which TARGET is the target's URL, and READS the fields that every subscription here has.
func (r *rig) apply(manifest string) {
	r.t.Helper()
	command := r.server.Command("apply", "-f", "-", "--env", r.env)
	command.Stdin = strings.NewReplacer("TARGET", r.target.URL, "READS", "kind: Subscription, connection: main, enabled: true, topic: "+r.env).Replace(manifest)
	if result := command.Run(r.t); result.ExitCode != 0 {
		r.t.Fatalf("apply: %+v", result)
	}
}

func (r *rig) cli(args ...string) string {
	r.t.Helper()
	result := r.server.CLI(r.t, append(args, "--env", r.env)...)
	if result.ExitCode != 0 {
		r.t.Fatalf("%v: %+v", args, result)
	}
	return result.Stdout
}

func (r *rig) settle(id string) {
	r.t.Helper()
	r.kafka.WaitCommitted(r.t, "millrace."+r.env+"."+id, r.env)
}

// set sets the levels of a subscription, or with "" the environment's.
func (r *rig) set(id string, levels *v1.CategoryLevels) {
	r.t.Helper()
	name := r.parent()
	if id != "" {
		name += "/subscriptions/" + id
	}
	_, err := r.SetTraceLevels(r.t.Context(), &v1.SetTraceLevelsRequest{Name: name, Levels: levels})
	testenv.Must(r.t, "set the levels", err)
}

// as returns the rig as a caller with one role in its environment.
func (r *rig) as(role v1.Grant_Role, connections ...*v1.Grant_Connection) *rig {
	r.t.Helper()
	token, err := r.CreateToken(r.t.Context(), &v1.CreateTokenRequest{
		TokenId: fmt.Sprint(r.env, "-", role), Token: &v1.Token{Grants: []*v1.Grant{{Role: role, Environments: []string{r.env}, Connections: connections}}},
	})
	testenv.Must(r.t, "create a token", err)
	other := *r
	other.Client = r.server.ClientWithToken(r.t, token.GetValue())
	other.TraceServiceClient = v1.NewTraceServiceClient(other.Conn)
	return &other
}

// list takes nil for no filter.
func (r *rig) list(filter *v1.ListTracesRequest) *v1.ListTracesResponse {
	r.t.Helper()
	request := &v1.ListTracesRequest{Parent: r.parent()}
	proto.Merge(request, filter)
	response, err := r.ListTraces(r.t.Context(), request)
	testenv.Must(r.t, "list traces", err)
	return response
}

// expect waits until the entries are as wanted, each given as its kind and any of its step and outcome.
func (r *rig) expect(filter *v1.ListTracesRequest, want ...string) (traces []*v1.Trace) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("the entries %q for {%v}", want, filter), func() error {
		var got []string
		traces = r.list(filter).GetTraces()
		for _, t := range traces {
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(t.GetKind(), " ", t.GetStep(), " ", strings.TrimPrefix(t.GetOutcome().String(), "VALUE_UNSPECIFIED"))), " "))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})
	return traces
}

func only(categories ...v1.Trace_Category) *v1.ListTracesRequest {
	return &v1.ListTracesRequest{Categories: categories}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %s", part, text)
		}
	}
}
