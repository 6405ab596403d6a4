package format

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace-io/millrace/internal/schema"
)

// Unframed returns the format of messages that hold only the datum. message picks one of a Protobuf file.
func Unframed(s *schema.Schema, message string) (Format, error) {
	descriptor, err := messageOf(s, message)
	if err != nil {
		return nil, err
	}
	return unframed{datumFormat(s, descriptor, newTurns())}, nil
}

// unframed names the likeliest cause of a message that it cannot read.
type unframed struct{ Format }

func (u unframed) Decode(ctx context.Context, value []byte) (Body, error) {
	body, err := u.Format.Decode(ctx, value)
	if err != nil && isFramed(value) && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w; if it has Confluent's framing, give the connection a schemaRegistry, and name no standalone schema", err)
	}
	return body, err
}

// messageOf returns nil for a schema that is not Protobuf.
func messageOf(s *schema.Schema, name string) (descriptor protoreflect.MessageDescriptor, err error) {
	if s.Protobuf != nil {
		descriptor, err = s.Protobuf.Message(name)
	}
	return descriptor, err
}

func datumFormat(s *schema.Schema, message protoreflect.MessageDescriptor, t turns) Format {
	switch {
	case s.Avro != nil:
		return &converted{avroCodec{s.Avro}, "the Avro schema", t}
	case s.Protobuf != nil:
		return &converted{protobufCodec{message, s.Protobuf.Types}, "the Protobuf message " + string(message.FullName()), t}
	default:
		return &converted{checkedJSON{s.JSON}, "the JSON Schema", t}
	}
}

// checkedJSON passes on the text as it is, once it fits the schema.
type checkedJSON struct{ schema *schema.JSON }

func (c checkedJSON) encode(body Body) ([]byte, error) { return body.Data, c.schema.Check(body.Data) }

func (c checkedJSON) decode(value []byte) (Body, error) {
	value = WithoutBOM(value)
	if err := checkBody(value); err != nil {
		return Body{}, err
	}
	return Body{Data: value}, c.schema.Check(value)
}
