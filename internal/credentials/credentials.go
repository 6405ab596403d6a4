// Package credentials finds a server's administrator token and sealing key.
// They have no flags, for a command line is seen by every user of the machine.
package credentials

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-io/millrace/internal/seal"
)

const tokenVariable, keyVariable = "MILLRACE_ADMIN_TOKEN", "MILLRACE_SECRET_KEY"

// Set is what a server needs.
type Set struct {
	AdminToken string
	Key        *seal.Key
}

// FromEnvironment reads the two variables.
func FromEnvironment(needToken bool) (Set, error) {
	if needToken && strings.TrimSpace(os.Getenv(tokenVariable)) == "" {
		return Set{}, errors.New(tokenVariable + " is required; make one with: openssl rand -hex 32")
	}
	if os.Getenv(keyVariable) == "" {
		return Set{}, errors.New(keyVariable + " is required, and the same for every process; make one with: openssl rand -base64 32")
	}
	return parse(os.Getenv(tokenVariable), os.Getenv(keyVariable))
}

func parse(token, key string) (Set, error) {
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return Set{}, errors.New(tokenVariable + " must be printable ASCII, for it travels in a header")
	}
	parsed, err := seal.ParseKey(key)
	if err != nil {
		return Set{}, fmt.Errorf("%s: %w", keyVariable, err)
	}
	return Set{token, parsed}, nil
}

// FromFolder reads each variable, or where it is unset a file in dir, which it makes if need be.
// discard removes the files that this call made.
func FromFolder(dir string) (set Set, discard func() error, err error) {
	var made []string
	find := func(variable, name string, generate func() string) (string, error) {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			return value, nil
		}
		file := filepath.Join(dir, name)
		kept, err := os.ReadFile(file)
		if len(kept) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return string(kept), err
		}
		made = append(made, file)
		value := generate()
		return value, writeDurably(file, value+"\n")
	}
	discard = func() (err error) {
		for _, file := range made {
			err = errors.Join(err, os.Remove(file))
		}
		return err
	}
	token, tokenErr := find(tokenVariable, "admin-token", rand.Text)
	key, keyErr := find(keyVariable, "secret-key", seal.Generate)
	if err := errors.Join(tokenErr, keyErr); err != nil {
		return Set{}, nil, fmt.Errorf("keeping credentials in the data folder: %w", err)
	}
	set, err = parse(token, key)
	return set, discard, err
}

// writeDurably syncs, for secrets sealed with a key that a power cut then lost could never be opened.
func writeDurably(name, content string) error {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Sync(), file.Close())
}
