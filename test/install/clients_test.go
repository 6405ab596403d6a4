//go:build integration

package install_test

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestTheGoClient(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "client")
	succeed(t, in(t, checkout(t), "go", "build", "-o", program, "./examples/go-client"))
	checkClient(t, func(args ...string) *exec.Cmd { return in(t, "", program, args...) })
}

func TestThePythonClient(t *testing.T) {
	t.Parallel()
	dir, stubs := filepath.Join(checkout(t), "examples", "python-client"), t.TempDir()
	python := testenv.Python(t, filepath.Join(dir, "requirements.txt"))
	succeed(t, in(t, dir, "sh", "-c",
		`"$0" -m grpc_tools.protoc -I ../../proto --python_out="$1" --grpc_python_out="$1" ../../proto/millrace/v1/*.proto`, python, stubs))
	checkClient(t, func(args ...string) *exec.Cmd {
		cmd := in(t, dir, python, append([]string{"publish.py"}, args...)...)
		cmd.Env = append(cmd.Environ(), "PYTHONPATH="+stubs)
		return cmd
	})
}

func checkClient(t *testing.T, client func(args ...string) *exec.Cmd) {
	kafka, server, doubtful := testenv.StartEmbeddedKafka(t), testenv.StartStandalone(t), startDoubtful(t)
	kafka.CreateTopic(t, "payments", 1)
	server.Client(t).Define(t, testenv.Connection("main", kafka.Addrs...))
	const body = `{"name": "Zoë"}`
	for _, c := range []struct{ url, token, topic, want string }{
		{server.URL, testenv.AdminToken, "payments", "written to partition 0 at offset 0\n"},
		{server.URL, testenv.AdminToken, "missing", "not written: NOT_FOUND: "},
		{server.URL, "wrong", "payments", "not written: "},
		{doubtful, "any", "payments", "perhaps written: no answer from Kafka"},
		{doubtful, "any", "cut-off", "perhaps written: "},
	} {
		cmd := client(c.topic, "account-7", body)
		cmd.Env = append(cmd.Environ(), "MILLRACE_SERVER="+c.url, "MILLRACE_TOKEN="+c.token)
		output, err := cmd.CombinedOutput()
		if !strings.Contains("\n"+string(output), "\n"+c.want) || (err == nil) != strings.HasPrefix(c.want, "written") {
			t.Errorf("wanted %q, and got %q, %v", c.want, output, err)
		}
	}
	if got := kafka.Read(t, "payments"); len(got) != 1 || string(got[0].Key) != "account-7" || string(got[0].Value) != body {
		t.Errorf("the topic holds %v", got)
	}
}

// doubtful answers at once as a real server does only when a caller's whole deadline has passed.
type doubtful struct {
	v1.UnimplementedPublishServiceServer
}

func (doubtful) PublishEvent(_ context.Context, request *v1.PublishEventRequest) (*v1.PublishEventResponse, error) {
	if request.GetTopic() == "cut-off" {
		return nil, status.Error(codes.Unavailable, "the connection broke")
	}
	return &v1.PublishEventResponse{Error: "no answer from Kafka", ErrorCode: v1.PublishEventResponse_OUTCOME_UNKNOWN.Enum()}, nil
}

func startDoubtful(t *testing.T) (url string) {
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	testenv.Must(t, "listen", err)
	server := grpc.NewServer()
	v1.RegisterPublishServiceServer(server, doubtful{})
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}
