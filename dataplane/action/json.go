package action

import (
	"bytes"
	"encoding/json"
)

// JSON encodes a preview or an output that is made of text, numbers and valid JSON, and so cannot fail.
// It leaves <, > and & as they are, for a person reads it.
func JSON[T any](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}
