// Package format says how message values are checked, and shown in events.
package format

import (
	"encoding/base64"
	"fmt"

	"github.com/segmentio/encoding/json"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// Format is one encoding of message values. Its methods never get a tombstone.
type Format interface {
	// Check says where a value breaks the format. The error does not quote the value.
	Check(value []byte) error
	// ContentType is the media type of the value's own bytes.
	ContentType() string
	// Null is the body that stands for a tombstone under that media type.
	Null() []byte
	// AppendJSON appends the decoded form of a value that has passed Check.
	AppendJSON(dst, value []byte) []byte
}

var formats = map[v1.Format_Value]Format{
	v1.Format_TEXT:  textFormat{},
	v1.Format_BYTES: bytesFormat{},
	v1.Format_JSON:  jsonFormat{},
}

// Of returns a format by its name in the API.
func Of(name v1.Format_Value) (Format, error) {
	if f, ok := formats[name]; ok {
		return f, nil
	}
	return nil, fmt.Errorf("this worker does not know the format %v", name)
}

// AppendString appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, text string) []byte { return json.AppendEscape(dst, text, 0) }

type textFormat struct{}

func (textFormat) Check([]byte) error                  { return nil }
func (textFormat) ContentType() string                 { return "text/plain; charset=utf-8" }
func (textFormat) Null() []byte                        { return nil }
func (textFormat) AppendJSON(dst, value []byte) []byte { return AppendString(dst, string(value)) }

type bytesFormat struct{}

func (bytesFormat) Check([]byte) error  { return nil }
func (bytesFormat) ContentType() string { return "application/octet-stream" }
func (bytesFormat) Null() []byte        { return nil }
func (bytesFormat) AppendJSON(dst, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}
