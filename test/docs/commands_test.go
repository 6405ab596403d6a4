package docs_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	"github.com/millrace-io/millrace/internal/testenv"
)

// script returns the shell in a snippet, or "".
func (s snippet) script() string {
	switch {
	case s.language == "sh" || s.language == inline && strings.Contains(s.text, "millrace "):
		return s.text
	case s.language == "console":
		var typed []string
		for line := range strings.Lines(s.text) {
			if rest, ok := strings.CutPrefix(line, "$ "); ok {
				typed = append(typed, rest)
			}
		}
		return strings.Join(typed, "")
	}
	return ""
}

func parseShell(t *testing.T, at, script string) *syntax.File {
	t.Helper()
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), at)
	testenv.Must(t, "parse the shell", err)
	return file
}

// millraceArgs returns what a call passes to millrace, if it runs that.
func millraceArgs(call []string) ([]string, bool) {
	for _, program := range [][]string{{"millrace"}, {"go", "run", "./cmd/millrace"}} {
		if len(call) >= len(program) && slices.Equal(call[:len(program)], program) {
			return call[len(program):], true
		}
	}
	if i := slices.Index(call, "millrace"); i > 0 && call[0] == "docker" && call[1] == "run" {
		return call[i+1:], true
	}
	return nil, false
}

func TestCommandsParse(t *testing.T) {
	// Nothing runs: variables are empty, and a substitution stands for a word.
	config := &expand.Config{
		Env:       expand.ListEnviron(),
		CmdSubst:  func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "_"); return err },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "file", nil },
	}
	found := 0
	for _, p := range allPages(t) {
		for _, s := range p.code {
			for node := range syntax.Preorder(parseShell(t, s.at, s.script())) {
				call, ok := node.(*syntax.CallExpr)
				if !ok {
					continue
				}
				fields, err := expand.Fields(config, call.Args...)
				testenv.Must(t, "expand "+s.at, err)
				if args, ok := millraceArgs(fields); ok {
					found++
					if err := parseCommand(args, s.language != inline); err != nil {
						t.Errorf("%s: millrace %s: %v", s.at, strings.Join(args, " "), err)
					}
				}
			}
		}
	}
	if found < 100 {
		t.Errorf("found only %d commands", found)
	}
}

// parseCommand does what cobra does before it runs one. A sentence may name a command without its arguments, and so is not whole.
func parseCommand(args []string, whole bool) error {
	if !whole && len(args) > 0 && (args[0] == "COMMAND" || args[0] == "…") {
		return nil
	}
	root := command.Root()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	err = cmd.ParseFlags(rest)
	if _, lacksValue := errors.AsType[*pflag.ValueRequiredError](err); err != nil && (whole || !lacksValue) {
		return err
	}
	rest = cmd.Flags().Args()
	switch {
	case !cmd.Runnable() && len(rest) > 0:
		return fmt.Errorf("%s has no command %q", cmd.CommandPath(), rest[0])
	case whole:
		return errors.Join(cmd.ValidateArgs(rest), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	}
	return nil
}

func TestWrongCommandsDoNotParse(t *testing.T) {
	for _, line := range []string{"aply -f x", "get subscriptions --wide", "dead-letters replay cases", "dead-letters redrive", "peek cases -n many"} {
		if parseCommand(strings.Fields(line), true) == nil {
			t.Errorf("millrace %s parses", line)
		}
	}
}
