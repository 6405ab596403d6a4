package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Releases holds the commit of each released version.
var Releases = map[string]string{"0.1.0": "bf84f53"}

// Released returns the binary of a released version, which it builds from the git history the first time.
func Released(t testing.TB, version string) string {
	t.Helper()
	commit := Releases[version]
	binary := filepath.Join(cacheDir(t), "millrace-"+commit)
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	run := func(dir string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("build version %s, which needs a clone with its history: %s: %v\n%s", version, cmd, err, lastLines(string(output), 30))
		}
		return strings.TrimSpace(string(output))
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	run(run(".", "git", "rev-parse", "--show-toplevel"), "git", "archive", "--output", archive, commit)
	run(source, "tar", "-xf", archive)
	partial := binary + "." + filepath.Base(filepath.Dir(source))
	run(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", partial,
		"-ldflags", "-X github.com/millrace-io/millrace/internal/build.stamped="+version, "./cmd/millrace")
	Must(t, "keep the binary", os.Rename(partial, binary))
	return binary
}
