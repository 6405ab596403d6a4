package cli

import "github.com/spf13/cobra"

// refuseEmpty is for a flag whose default does more than any value. A script's unset variable must not choose that.
func refuseEmpty(cmd *cobra.Command, name string) error {
	if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
		return Usagef("--%s is empty: give it a value, or leave it out", name)
	}
	return nil
}
