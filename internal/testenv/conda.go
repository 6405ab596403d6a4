package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// condaProgram returns the path of a program from a package of conda-forge, which micromamba installs the first time.
func condaProgram(t testing.TB, name, version, program string) string {
	t.Helper()
	dir := filepath.Join(cacheDir(t), name+"-"+version)
	defer lockCache(t)()
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err != nil {
		Must(t, "remove an interrupted download", os.RemoveAll(dir))
		install := exec.CommandContext(t.Context(), "micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--channel", "conda-forge", name+"="+version)
		if output, err := install.CombinedOutput(); err != nil {
			t.Fatalf("install %s %s, which needs micromamba: %v\n%s", name, version, err, lastLines(string(output), 30))
		}
		Must(t, "mark the installation", os.WriteFile(complete, nil, 0o644))
	}
	return filepath.Join(dir, "bin", program)
}
