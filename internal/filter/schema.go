package filter

import (
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
)

// Impossible is a part that a filter reads, and that no message can have.
type Impossible struct {
	Read
	// Cause says where the path leaves the schema.
	Cause error
}

// ReadsPartOf reports whether the filter looks inside the value or the key that the use decodes.
func (f *Filter) ReadsPartOf(use schema.Use) bool {
	return slices.ContainsFunc(f.Reads(), func(r Read) bool { return r.Variable == use.Part() })
}

// Impossible checks the filter against all the schemas that the use's messages may have been written with.
func (f *Filter) Impossible(use schema.Use, writers []*schema.Schema) (impossible []Impossible) {
	// A registry's framing may name any message of a Protobuf file. With a standalone schema, it is always the same one.
	message := ""
	if use.Ref.GetId() != "" && writers[0].Protobuf != nil {
		if named, err := writers[0].Protobuf.Message(use.Ref.GetMessage()); err == nil {
			message = string(named.FullName())
		}
	}
	for _, r := range f.Reads() {
		if r.Variable != use.Part() {
			continue
		}
		if err := schema.CheckPath(writers, message, r.Variable, r.Path); err != nil {
			impossible = append(impossible, Impossible{r, err})
		}
	}
	return impossible
}
