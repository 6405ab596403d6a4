package format

import (
	"encoding/binary"
	"errors"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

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
			index, size = binary.Varint(value)
			if size <= 0 {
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
