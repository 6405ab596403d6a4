package action

import (
	"maps"
	"slices"

	"github.com/millrace-io/millrace/dataplane/event"
)

// Setup is what an action is made from, beside its definition.
type Setup struct {
	Source *event.Source
	// Secrets are the opened values of those that the definition uses, by id.
	Secrets map[string]string
	// Batched means that runs are batches, even those that hold one message.
	Batched bool
}

// SecretValues lists the values to keep out of errors.
func (s Setup) SecretValues() []string { return slices.Collect(maps.Values(s.Secrets)) }
