// Package format reads and writes the values and keys of messages.
//
// Each format turns a value into a body, and back. The body is what an action sends and what a
// publisher gives: the value's own bytes for TEXT, BYTES and JSON, and JSON for all the others.
package format

import (
	"context"
	"encoding/base64"
	"errors"

	"github.com/segmentio/encoding/json"
)

// JSONType is the content type of every format whose bodies are JSON.
const JSONType = "application/json"

// ErrUnavailable marks a failure that is no fault of the message, such as a schema registry that is down.
var ErrUnavailable = errors.New("unavailable")

// Format is one encoding. It is safe for concurrent use, and never gets a tombstone.
type Format interface {
	// Decode returns the body, which may share the value's bytes. An error says where the value went wrong.
	Decode(ctx context.Context, value []byte) (body []byte, err error)
	// Encode returns the value for a body.
	Encode(ctx context.Context, body []byte) (value []byte, err error)
	// ContentType is the media type of the body.
	ContentType() string
}

// The formats that need no schema and leave the bytes as they are.
var (
	Text  Format = verbatim("text/plain; charset=utf-8")
	Bytes Format = verbatim("application/octet-stream")
	JSON  Format = jsonFormat{}
)

type verbatim string

func (verbatim) Decode(_ context.Context, value []byte) ([]byte, error) { return value, nil }
func (verbatim) Encode(_ context.Context, body []byte) ([]byte, error)  { return body, nil }
func (v verbatim) ContentType() string                                  { return string(v) }

// AppendJSON appends a body as a JSON value: text as a string, bytes in base64, and nil as null.
func AppendJSON(dst []byte, f Format, body []byte) []byte {
	switch {
	case body == nil:
		return append(dst, "null"...)
	case f == Text:
		return AppendString(dst, string(body))
	case f == Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), body), '"')
	default:
		return append(dst, body...)
	}
}

// AppendString appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, text string) []byte { return json.AppendEscape(dst, text, 0) }
