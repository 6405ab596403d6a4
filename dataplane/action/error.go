package action

import (
	"fmt"

	"github.com/millrace-io/millrace/dataplane/format"
)

// ErrorJSON is the variable error, which a catch and an error handler read. Its fields are expr.HandlerLocals.
func ErrorJSON(kind string, outcome Outcome, attempts int) []byte {
	json := fmt.Appendf(nil, `{"kind":%q,"outcome":%q,"attempts":%d,"step":`, kind, outcome.Kind, attempts)
	json = append(format.AppendString(json, outcome.Step), `,"message":`...)
	return append(format.AppendString(json, outcome.Err.Error()), '}')
}
