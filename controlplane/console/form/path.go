package form

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// find returns a path's field, and the message that holds it, which may be an empty one that cannot be changed.
func find(m protoreflect.Message, path string) (protoreflect.Message, protoreflect.FieldDescriptor) {
	name, rest, nested := strings.Cut(path, ".")
	field := m.Descriptor().Fields().ByJSONName(name)
	if nested {
		return find(m.Get(field).Message(), rest)
	}
	return m, field
}

// reach is find that makes the messages on the way.
func reach(m protoreflect.Message, path string) (protoreflect.Message, protoreflect.FieldDescriptor) {
	name, rest, nested := strings.Cut(path, ".")
	field := m.Descriptor().Fields().ByJSONName(name)
	if nested {
		return reach(m.Mutable(field).Message(), rest)
	}
	return m, field
}

// unset clears a field, and the messages that this leaves empty, but for those that mean something so.
func (f Form) unset(m protoreflect.Message, path string) {
	holder, field := find(m, path)
	if !holder.IsValid() {
		return
	}
	holder.Clear(field)
	end := strings.LastIndex(path, ".")
	if end < 0 || proto.Size(holder.Interface()) > 0 {
		return
	}
	_, outer := find(m, path[:end])
	if control := f.Control(path[:end]); outer.ContainingOneof() == nil && (control == nil || control.Widget != Presence) {
		f.unset(m, path[:end])
	}
}

// chosen is the member that is set of a message's one oneof, or nil.
func chosen(m protoreflect.Message) protoreflect.FieldDescriptor {
	return m.WhichOneof(m.Descriptor().Oneofs().Get(0))
}
