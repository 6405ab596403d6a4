// Package cli is the command-line client: its commands, their output and their exit codes.
package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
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

// commandGroup returns a command that only holds others. Without its RunE, cobra would take a misspelt one for a call for help.
func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
