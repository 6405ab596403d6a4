// Reference writes the pages of docs/reference from the protos' comments and the commands.
// Run it from the root of the repository, with the folder to write to.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-io/millrace/cmd/millrace/command"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("name the folder to write to")
	}
	api, err := readAPI(context.Background(), "proto")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(args[0], 0o755); err != nil {
		return err
	}
	for name, p := range map[string]*page{fieldsPage: api.fields(), methodsPage: api.methods(), "commands.md": commands(command.Root())} {
		if err := os.WriteFile(filepath.Join(args[0], name), p.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
