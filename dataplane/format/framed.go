package format

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/avro/atype"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/schema"
)

// headerSize is a zero byte and a schema id of four bytes, big-endian.
const headerSize = 5

// ErrNotCompiled marks a schema that the registry took and Millrace cannot.
var ErrNotCompiled = errors.New("does not compile")

// NoSchemaError is a failure to encode that any body would meet: the registry has no schema to write with.
type NoSchemaError struct{ error }

func (e NoSchemaError) Unwrap() error { return e.error }

// Registry finds schemas of a format. Where it cannot tell, its error wraps ErrUnavailable.
type Registry interface {
	ByID(ctx context.Context, format v1.Format_Value, id SchemaID) (*schema.Schema, error)
	// BySubject takes version 0 for the latest.
	BySubject(ctx context.Context, format v1.Format_Value, subject string, version int32) (id uint32, _ *schema.Schema, _ error)
	// ToWrite is BySubject for a writer, and fails for a schema that asks more of one than Millrace does.
	ToWrite(ctx context.Context, format v1.Format_Value, subject string, version int32) (id uint32, _ *schema.Schema, _ error)
}

// Framed returns the format of Confluent's wire format. ref may be nil; its subject is
// the schema to write with, and the one for messages that have no framing.
func Framed(registry Registry, format v1.Format_Value, ref *v1.SchemaRef) Format {
	return &framed{registry: registry, format: format, ref: ref, turns: newTurns()}
}

type framed struct {
	registry Registry
	format   v1.Format_Value
	ref      *v1.SchemaRef
	turns    turns
	// bare is kept once found, so that a retry reads a message as its first attempt did.
	bare atomic.Pointer[Format]
}

func isFramed(value []byte) bool { return len(value) >= headerSize && value[0] == 0 }

// isRawBytes reports whether the whole schema is Avro's bytes, which Confluent's framing carries with no length.
func isRawBytes(s *schema.Schema) bool { return s.Avro != nil && s.Avro.Kind == atype.Bytes }

func (*framed) ContentType() string { return JSONType }

func (f *framed) Decode(ctx context.Context, value []byte) (Body, error) {
	if !isFramed(value) {
		return f.decodeBare(ctx, value)
	}
	id, rest, _ := readSchemaID(value)
	return f.decodeAs(ctx, id, rest, nil)
}

func (f *framed) decodeByHeader(ctx context.Context, header, value []byte) (Body, error) {
	id, indexes, ok := readSchemaID(header)
	if !ok {
		return Body{}, errors.New("its schema header holds neither a schema's id nor its GUID")
	}
	if len(indexes) == 0 {
		indexes = []byte{0}
	}
	return f.decodeAs(ctx, id, indexes, value)
}

// decodeAs takes what follows the id. The datum is nil unless it stands apart from that.
func (f *framed) decodeAs(ctx context.Context, id SchemaID, rest, datum []byte) (Body, error) {
	id.Subject = f.ref.GetSubject()
	s, err := f.registry.ByID(ctx, f.format, id)
	if errors.Is(err, ErrNotCompiled) {
		// Every message that was written with it would become a dead letter.
		return Body{}, fmt.Errorf("the schema is %w: %w", ErrUnavailable, err)
	} else if err != nil {
		return Body{}, err
	}
	var message protoreflect.MessageDescriptor
	if s.Protobuf != nil {
		message, rest, err = readIndexes(s.Protobuf.File, rest)
	}
	if datum == nil {
		datum = rest
	}
	if isRawBytes(s) {
		datum = append(binary.AppendVarint(nil, int64(len(datum))), datum...)
	}
	var body Body
	if err == nil {
		body, err = datumFormat(s, message, f.turns).Decode(ctx, datum)
	}
	if err != nil {
		return Body{}, fmt.Errorf("%v: %w", id, err)
	}
	return body, nil
}

func (f *framed) decodeBare(ctx context.Context, value []byte) (Body, error) {
	if f.ref.GetSubject() == "" && f.format == v1.Format_JSON {
		return JSON.Decode(ctx, value)
	} else if f.ref.GetSubject() == "" {
		return Body{}, errors.New("it does not start with Confluent's framing, a zero byte and a schema id: for messages with none, name their schema")
	}
	if f.bare.Load() == nil {
		var message protoreflect.MessageDescriptor
		_, s, err := f.registry.BySubject(ctx, f.format, f.ref.GetSubject(), f.ref.GetVersion())
		if err == nil {
			message, err = messageOf(s, f.ref.GetMessage())
		}
		if err != nil {
			// The subscription names it, so every message would fail alike until someone registers it.
			return Body{}, fmt.Errorf("the schema is %w: %w", ErrUnavailable, err)
		}
		f.bare.CompareAndSwap(nil, new(datumFormat(s, message, f.turns)))
	}
	return (*f.bare.Load()).Decode(ctx, value)
}

func (f *framed) Encode(ctx context.Context, body Body) ([]byte, error) {
	if f.ref.GetSubject() == "" && f.format == v1.Format_JSON {
		return JSON.Encode(ctx, body)
	}
	id, s, message, err := f.toWrite(ctx)
	if errors.Is(err, ErrUnavailable) {
		return nil, err
	} else if err != nil {
		return nil, NoSchemaError{err}
	}
	datum, err := datumFormat(s, message, f.turns).Encode(ctx, body)
	if err != nil {
		return nil, err
	}
	if isRawBytes(s) {
		_, size := binary.Varint(datum)
		datum = datum[size:]
	}
	value := binary.BigEndian.AppendUint32(make([]byte, 1, headerSize+1+len(datum)), id)
	if message != nil {
		value = appendIndexes(value, message)
	}
	return append(value, datum...), nil
}

func (f *framed) toWrite(ctx context.Context) (id uint32, s *schema.Schema, message protoreflect.MessageDescriptor, err error) {
	if id, s, err = f.registry.ToWrite(ctx, f.format, f.ref.GetSubject(), f.ref.GetVersion()); err == nil {
		message, err = messageOf(s, f.ref.GetMessage())
	}
	return id, s, message, err
}

// readIndexes reads the path from the file to the message: a count and that many indexes,
// all zigzag varints. The count 0 stands for the first message.
func readIndexes(file protoreflect.FileDescriptor, value []byte) (message protoreflect.MessageDescriptor, datum []byte, err error) {
	errIndexes := errors.New("the message indexes after the id name no message of the schema")
	count, size := binary.Varint(value)
	if size <= 0 || count < 0 {
		return nil, nil, errIndexes
	}
	value = value[size:]
	choices := file.Messages()
	for range max(count, 1) {
		var index int64
		if count > 0 {
			if index, size = binary.Varint(value); size <= 0 {
				return nil, nil, errIndexes
			}
			value = value[size:]
		}
		if index < 0 || index >= int64(choices.Len()) || choices.Get(int(index)).IsMapEntry() {
			return nil, nil, errIndexes
		}
		message = choices.Get(int(index))
		choices = message.Messages()
	}
	return message, value, nil
}

func appendIndexes(dst []byte, message protoreflect.MessageDescriptor) []byte {
	var path []int64
	for d := protoreflect.Descriptor(message); d.Parent() != nil; d = d.Parent() {
		path = append(path, int64(d.Index()))
	}
	if len(path) == 1 && path[0] == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range slices.Backward(path) {
		dst = binary.AppendVarint(dst, index)
	}
	return dst
}
