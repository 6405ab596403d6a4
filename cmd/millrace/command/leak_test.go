package command_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	"github.com/millrace-io/millrace/internal/cli"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stopAtFirstCase is the demo's output. It stops the demo once a message has gone all the way to the target.
type stopAtFirstCase struct{ stop context.CancelFunc }

func (s stopAtFirstCase) Write(text []byte) (int, error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("case ")) {
		s.stop()
	}
	return len(text), nil
}

// The demo runs both planes, etcd and a broker in this process, so TestMain sees a goroutine that any of them leaves behind.
func TestTheDemoStopsAllThatItStarted(t *testing.T) {
	// A server announces itself to clients in the user's configuration folder.
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(variable, t.TempDir())
	}
	ctx, stop := context.WithTimeout(t.Context(), 45*time.Second)
	defer stop()
	root := command.Root()
	root.SetArgs([]string{"demo", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()})
	root.SetOut(stopAtFirstCase{stop})
	if err := cli.Execute(ctx, root); err != nil {
		t.Fatal(err)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Error("the demo opened no case")
	}
}
