package credentials

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-io/millrace/internal/seal"
)

func TestFilesThatPowerShellWroteAreRead(t *testing.T) {
	for _, name := range []string{tokenVariable, keyVariable, keyFileVariable} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"admin-token": "token", "secret-key": seal.Generate()} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")
		if err := os.WriteFile(filepath.Join(dir, name), []byte(wide), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if set, _, err := FromFolder(dir); err != nil || set.AdminToken != "token" {
		t.Errorf("got the token %q, %v", set.AdminToken, err)
	}
}
