// Command dockerfile checks a Dockerfile with BuildKit's own parser and rules, which need no container engine.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

func main() {
	if err := check(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check() error {
	parsed, err := parser.Parse(os.Stdin)
	if err != nil {
		return err
	}
	var faults []error
	for _, warning := range parsed.Warnings {
		faults = append(faults, errors.New(warning.Short))
	}
	rules := linter.New(&linter.Config{Warn: func(rule, _, _, text string, _ []parser.Range) {
		faults = append(faults, fmt.Errorf("%s: %s", rule, text))
	}})
	_, _, err = instructions.Parse(parsed.AST, rules)
	return errors.Join(append(faults, err)...)
}
