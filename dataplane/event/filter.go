package event

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/dataplane/format"
	"github.com/millrace-io/millrace/internal/filter"
)

// Passes decodes the event, and reports whether the filter takes it. An error is never a reason to drop it.
func (e *Event) Passes(ctx context.Context, f *filter.Filter) (bool, error) {
	if err := e.Decode(ctx); err != nil {
		return false, err
	}
	if f.ReadsValue() && e.Body != nil && e.Source.Format.ContentType() != format.JSONType {
		if err := format.CheckJSON(e.Body); err != nil {
			return false, fmt.Errorf("the filter reads the value as JSON, and it is %w", err)
		}
	}
	if matched := f.FieldsMatch(e.Body); !matched || f.Condition() == nil {
		return matched, nil
	}
	holds, err := f.Condition().Holds(e.forExpressions())
	if err != nil {
		// It may quote the message, which may be any bytes.
		return false, fmt.Errorf("the filter's condition failed, as it does on a null or a value of another type: %.200q", err.Error())
	}
	return holds, nil
}
