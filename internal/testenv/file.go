package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, "read "+path, err)
	return content
}

// WriteFile writes a file that only its owner may read, and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, "write "+path, os.WriteFile(path, []byte(content), 0o600))
	return path
}
