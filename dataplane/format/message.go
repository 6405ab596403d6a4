package format

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// EncodeProtobuf turns JSON into one message, with no framing.
func EncodeProtobuf(message protoreflect.MessageDescriptor, types *dynamicpb.Types, body []byte, dropUnknown bool) ([]byte, error) {
	m := dynamicpb.NewMessage(message)
	if err := (protojson.UnmarshalOptions{Resolver: types, DiscardUnknown: dropUnknown}).Unmarshal(body, m); err != nil {
		return nil, protoError(err)
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

// DecodeProtobuf turns one message into JSON, as the format PROTOBUF does.
func DecodeProtobuf(message protoreflect.MessageDescriptor, types *dynamicpb.Types, value []byte) (Body, error) {
	return protobufCodec{message, types}.decode(value)
}
