//go:build integration

// Package install_test uses Millrace as a stranger gets it: built for release, outside the checkout, and through the example clients.
package install_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, command.Main) }

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	testenv.Must(t, "find the checkout", err)
	return root
}

// in returns a command that runs in dir.
func in(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	return cmd
}

// succeed runs a command, and returns all that it printed.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
