package format

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// A framing is one of these bytes, and then what names the schema.
const (
	byNumber, numberSize = 0, 4
	byGUID, guidSize     = 1, 16
)

// IDKind is the way in which a message names its schema.
type IDKind uint8

// Apicurio Registry counts both its schemas' versions (global ids) and their distinct texts (content ids).
// Its serializers put either at the start of a message, and nothing there says which.
const (
	// ConfluentID is a number of Confluent's API.
	ConfluentID IDKind = iota
	// ShortID is the four bytes at the start of a message. Only at Apicurio can it be other than a ConfluentID.
	ShortID
	// LongID is Apicurio's eight bytes at the start of a message.
	LongID
	GlobalID
	ContentID
	GUID
	// Fingerprint is that of Avro's single-object encoding.
	Fingerprint
)

// SchemaID names a schema in a registry.
type SchemaID struct {
	Kind        IDKind
	Number      uint32
	GUID        uuid.UUID
	Fingerprint uint64
	// Subject is the one that the message is expected to have. It may be empty.
	// Each of a registry's contexts counts its own numbers, and the registry tells by the subject which is meant.
	Subject string
}

func (id SchemaID) String() string {
	switch id.Kind {
	case GUID:
		return "schema " + id.GUID.String()
	case Fingerprint:
		return fmt.Sprintf("schema with the fingerprint %016x", id.Fingerprint)
	case GlobalID:
		return fmt.Sprint("global id ", id.Number)
	case ContentID:
		return fmt.Sprint("content id ", id.Number)
	default:
		return fmt.Sprint("schema id ", id.Number)
	}
}

// readSchemaID reads Confluent's framing, and returns what follows the id too.
func readSchemaID(framing []byte) (id SchemaID, rest []byte, ok bool) {
	switch {
	case len(framing) > numberSize && framing[0] == byNumber:
		return SchemaID{Number: binary.BigEndian.Uint32(framing[1:])}, framing[1+numberSize:], true
	case len(framing) > guidSize && framing[0] == byGUID:
		return SchemaID{Kind: GUID, GUID: uuid.UUID(framing[1 : 1+guidSize])}, framing[1+guidSize:], true
	}
	return id, nil, false
}

// readSingleObject reads Avro's single-object encoding: two fixed bytes, and the fingerprint of the writer's schema.
func readSingleObject(value []byte) (fingerprint uint64, datum []byte, ok bool) {
	const size = 2 + 8
	if len(value) < size || value[0] != 0xc3 || value[1] != 0x01 {
		return 0, nil, false
	}
	return binary.LittleEndian.Uint64(value[2:]), value[size:], true
}

// foreignFraming says what a value that could not be read starts with, if that is a framing which Millrace does not read.
func foreignFraming(value []byte) string {
	// A version, a byte for compression, and the UUID of the schema's version.
	const glueSize = 1 + 1 + 16
	switch {
	case len(value) >= glueSize && value[0] == 3 && (value[1] == 0 || value[1] == 5):
		return fmt.Sprintf("it starts with the header of AWS Glue Schema Registry, for the schema version %v, which Millrace does not read: "+
			"have the producer use a Confluent-compatible registry, or pass the messages on with the format BYTES", uuid.UUID(value[2:glueSize]))
	case len(value) >= 4 && string(value[:4]) == "Obj\x01":
		return "it is an Avro container file, which Millrace does not read: have the producer write each record as a message, or pass the files on with the format BYTES"
	}
	return ""
}

// explainFraming replaces the error of a value that could not be read, where its first bytes show the cause.
func explainFraming(value []byte, err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	if cause := foreignFraming(value); cause != "" {
		return errors.New(cause)
	}
	return err
}
