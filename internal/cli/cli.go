// Package cli is the command-line client: its commands, their output and their exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Commands returns the client's commands, each with the client's flags.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		applyCommand(), importCommand(), getCommand(), describeCommand(), deleteCommand(),
		diffCommand(), deployCommand(), historyCommand(), rollbackCommand(), deadLettersCommand(), exportCommand(), variableCommand(),
		enableCommand(), disableCommand(), testCommand(), publishCommand(), ackCommand(), positionTableCommand(),
		resetCommand(), skipCommand(), peekCommand(), topicsCommand(), tracesCommand(),
		whoamiCommand(), tokenCommand(), auditCommand(), keyCommand(), backupCommand(), restoreCommand(),
	}
}

// Execute runs root, in place of root.ExecuteContext, and leaves printing the error to the caller.
//
// Cobra's own errors (an unknown command or flag, a wrong number of arguments) have no type, so
// every error from before a command's RunE has begun is marked for ExitCode as a usage error.
func Execute(ctx context.Context, root *cobra.Command) error {
	root.SilenceErrors, root.SilenceUsage = true, true
	began := false
	var watch func(*cobra.Command)
	watch = func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				began = true
				return run(cmd, args)
			}
		}
		for _, child := range cmd.Commands() {
			watch(child)
		}
	}
	watch(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !began {
		return Usagef("%s\nRun '%s --help' for usage.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	return err
}

const fromVariable = "millrace_from_variable"

// BindEnv gives each flag of cmd that was not typed the value of its variable: MILLRACE_TLS_CA for --tls-ca.
// An empty variable counts as unset. The flag's default is untouched, so help never shows a token.
func BindEnv(cmd *cobra.Command) error {
	var faults []error
	flags := cmd.Flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "MILLRACE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if value == "" || flag.Changed || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if err := errors.Join(flags.Set(flag.Name, value), flags.SetAnnotation(flag.Name, fromVariable, []string{name})); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", name, err))
		}
	})
	return withCode(exitInvalid, errors.Join(faults...))
}

// typed reports whether the flag was on the command line. Where an argument and a flag
// can say the same thing, the argument conflicts with a typed flag but overrides a variable.
func typed(cmd *cobra.Command, name string) bool {
	flag := cmd.Flags().Lookup(name)
	return flag.Changed && flag.Annotations[fromVariable] == nil
}
