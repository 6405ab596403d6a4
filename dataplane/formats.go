package dataplane

import (
	"fmt"

	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
)

// formatChoice is a format as a subscription or a publisher asks for it.
type formatChoice struct {
	definitions *store.Definitions
	connection  *connection
	env         string
	name        v1.Format_Value
	// schema may be nil.
	schema *v1.SchemaRef
}

// version changes when a subscription must start again to get the format that the choice now means.
func (c formatChoice) version() string { return "" }

// formats makes formats, and keeps what is costly to make. It is safe for concurrent use.
type formats struct{}

func newFormats() *formats { return new(formats) }

func (fs *formats) close() {}

// get does no I/O, and is called for each PublishEvent.
func (fs *formats) get(c formatChoice) (format.Format, error) {
	switch c.name {
	case v1.Format_TEXT:
		return format.Text, nil
	case v1.Format_BYTES:
		return format.Bytes, nil
	case v1.Format_JSON:
		return format.JSON, nil
	default:
		return nil, fmt.Errorf("this worker does not know the format %v", c.name)
	}
}
