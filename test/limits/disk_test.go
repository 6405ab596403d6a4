//go:build integration && linux

package limits_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// onSmallDisk returns standalone on a tmpfs that only it sees, and that goes when it ends. The second result is its folder.
func onSmallDisk(t *testing.T, size string) (testenv.Command, string) {
	self, err := os.Executable()
	testenv.Must(t, "find the test binary", err)
	dir, script := t.TempDir(), filepath.Join(t.TempDir(), "millrace")
	text := fmt.Sprintf("#!/bin/sh\nexec unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=%s tmpfs \"$0\" && exec \"$@\"' %q %q \"$@\"\n", size, dir, self)
	testenv.Must(t, "write the script", os.WriteFile(script, []byte(text), 0o700))
	return testenv.Command{Binary: script, Args: []string{"standalone", "--data-dir", dir}, Env: testenv.Credentials()}, dir
}

func expectFullDisk(t *testing.T, exitCode int, output, dir string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if last := lines[len(lines)-1]; exitCode != 1 || !strings.HasPrefix(last, "millrace: the disk that holds "+dir+" is full") || strings.Contains(output, ".go:") {
		t.Errorf("it exits with %d after:\n%s", exitCode, output)
	}
}

func TestADiskThatIsFullAtTheStart(t *testing.T) {
	for _, size := range []string{"4k", "1m", "32m"} {
		standalone, dir := onSmallDisk(t, size)
		standalone.Args = append(standalone.Args, "--listen", testenv.FreeAddr(t))
		result := standalone.Run(t)
		expectFullDisk(t, result.ExitCode, result.Stderr, dir)
	}
}

func TestADiskThatFillsWhileItRuns(t *testing.T) {
	standalone, dir := onSmallDisk(t, "128m")
	server := standalone.Serve(t)
	client := server.Client(t)
	for i := 0; server.Running(); i++ {
		if i == 1000 {
			t.Fatal("the disk never filled")
		}
		request := &v1.ApplyRequest{Parent: testenv.Dev}
		for j := range 10 {
			request.Resources = append(request.Resources, testenv.Secret(fmt.Sprint("s", i, "-", j), strings.Repeat(rand.Text(), 2000)))
		}
		if _, err := client.Apply(t.Context(), request); err != nil {
			break
		}
	}
	expectFullDisk(t, server.Wait(t), server.Log(t), dir)
}
