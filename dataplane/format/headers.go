package format

import (
	"context"
	"slices"
	"strings"
)

// The Kafka headers in which Confluent's serializers can put the framing, in place of before the datum.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// Headers are a message's.
type Headers interface {
	// LastHeader returns nil for a header that is not there.
	LastHeader(name string) []byte
}

// Part is the key or the value of a message, with the names of the headers that describe its bytes.
type Part struct {
	confluent string
	// The others are Apicurio's.
	prefix                                                             string
	globalID, contentID, artifactID, encoding, javaClass, protobufType string
}

// The two parts.
var (
	Key   = newPart(KeySchemaHeader, "apicurio.key.", "apicurio.protobuf.type.key")
	Value = newPart(ValueSchemaHeader, "apicurio.value.", "apicurio.protobuf.type")
)

func newPart(confluent, prefix, protobufType string) *Part {
	return &Part{
		confluent: confluent, prefix: prefix, protobufType: protobufType,
		globalID: prefix + "globalId", contentID: prefix + "contentId", artifactID: prefix + "artifactId",
		encoding: prefix + "encoding", javaClass: prefix + "msgType",
	}
}

// IsDescribedBy reports whether a header tells readers how to decode the part.
func (p *Part) IsDescribedBy(header string) bool {
	return slices.Contains([]string{p.confluent, p.protobufType}, header) || strings.HasPrefix(header, p.prefix)
}

// Decode is f.Decode for a part of a message, whose headers may name its schema. As in the registries' own
// deserializers, a header outranks the first bytes. A format that uses no registry passes the headers over.
func (p *Part) Decode(ctx context.Context, f Format, headers Headers, data []byte) (Body, error) {
	registered, ok := f.(*framed)
	if !ok {
		return f.Decode(ctx, data)
	}
	if header := headers.LastHeader(p.confluent); header != nil {
		return registered.decodeByHeader(ctx, header, data)
	}
	return registered.decodeByApicurioHeaders(ctx, p, headers, data)
}
