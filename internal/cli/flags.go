package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// refuseEmpty is for a flag whose default does more than any value. A script's unset variable must not choose that.
func refuseEmpty(cmd *cobra.Command, name string) error {
	if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
		return Usagef("--%s is empty: give it a value, or leave it out", name)
	}
	return nil
}

// pastTime is a flag that takes a time, or how long ago that was.
type pastTime struct{ at *timestamppb.Timestamp }

func (p *pastTime) String() string { return moment(p.at) }

func (p *pastTime) Type() string { return "time" }

func (p *pastTime) Set(text string) error {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		p.at = timestamppb.New(time.Now().Add(-ago))
		return nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return fmt.Errorf("give a time such as %s, or how long ago, such as 90m", time.Now().UTC().Format(time.RFC3339))
	}
	p.at = timestamppb.New(at)
	return nil
}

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
