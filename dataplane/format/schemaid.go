package format

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"
)

// The Kafka headers in which Confluent's serializers can put the framing, in place of before the datum.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// A framing is one of these bytes, and then what names the schema.
const (
	byNumber, numberSize = 0, 4
	byGUID, guidSize     = 1, 16
)

// SchemaID names a schema in a registry.
type SchemaID struct {
	// GUID is zero for a schema that goes by its number.
	GUID   uuid.UUID
	Number uint32
	// Subject may be empty. Each of a registry's contexts counts its own numbers, and this one's is meant.
	Subject string
}

func (id SchemaID) String() string {
	if id.GUID != uuid.Nil {
		return "schema " + id.GUID.String()
	}
	return fmt.Sprint("schema id ", id.Number)
}

// readSchemaID returns what follows the id too.
func readSchemaID(framing []byte) (id SchemaID, rest []byte, ok bool) {
	switch {
	case len(framing) > numberSize && framing[0] == byNumber:
		return SchemaID{Number: binary.BigEndian.Uint32(framing[1:])}, framing[1+numberSize:], true
	case len(framing) > guidSize && framing[0] == byGUID:
		return SchemaID{GUID: uuid.UUID(framing[1 : 1+guidSize])}, framing[1+guidSize:], true
	}
	return id, nil, false
}

// DecodeWithHeader is f.Decode for a message whose schema header is given, or nil. As in Confluent's
// deserializers, the header outranks the value's first bytes. A format that uses no registry passes it over.
func DecodeWithHeader(ctx context.Context, f Format, header, value []byte) (Body, error) {
	if registered, ok := f.(*framed); ok && header != nil {
		return registered.decodeByHeader(ctx, header, value)
	}
	return f.Decode(ctx, value)
}
