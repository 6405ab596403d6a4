package form

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Merge brings into mine what theirs has changed since base. Where both changed a field, mine stays, and its path is returned.
func Merge(mine, base, theirs proto.Message) (clashes []string) {
	return merge(mine.ProtoReflect(), base.ProtoReflect(), proto.Clone(theirs).ProtoReflect(), "")
}

func merge(mine, base, theirs protoreflect.Message, prefix string) (clashes []string) {
	same := func(a, b protoreflect.Message, field protoreflect.FieldDescriptor) bool {
		return a.Has(field) == b.Has(field) && a.Get(field).Equal(b.Get(field))
	}
	fields := mine.Descriptor().Fields()
	for i := range fields.Len() {
		field, path := fields.Get(i), prefix+fields.Get(i).JSONName()
		// To set one member of a oneof would clear the one that I changed.
		rival := field
		if oneof := field.ContainingOneof(); oneof != nil && mine.WhichOneof(oneof) != nil {
			rival = mine.WhichOneof(oneof)
		}
		nested := field.Message() != nil && field.Cardinality() != protoreflect.Repeated && field.Message().ParentFile().Package() != "google.protobuf"
		switch {
		case same(theirs, base, field), same(theirs, mine, field):
		case same(mine, base, field) && !theirs.Has(field):
			mine.Clear(field)
		case same(mine, base, field) && same(mine, base, rival):
			mine.Set(field, theirs.Get(field))
		case nested && mine.Has(field) && theirs.Has(field):
			clashes = append(clashes, merge(mine.Mutable(field).Message(), base.Get(field).Message(), theirs.Get(field).Message(), path+".")...)
		case field.IsMap():
			if !mergeMap(mine.Mutable(field).Map(), base.Get(field).Map(), theirs.Get(field).Map()) {
				clashes = append(clashes, path)
			}
		default:
			clashes = append(clashes, path)
		}
	}
	return clashes
}

// mergeMap goes key by key, and reports whether no key was changed by both.
func mergeMap(mine, base, theirs protoreflect.Map) bool {
	keys := map[string]protoreflect.MapKey{}
	for _, m := range []protoreflect.Map{base, theirs} {
		for key := range m.Range {
			keys[key.String()] = key
		}
	}
	clean := true
	for _, key := range keys {
		// The value of an absent key equals only that of another absent one.
		my, their, old := mine.Get(key), theirs.Get(key), base.Get(key)
		switch {
		case their.Equal(old), their.Equal(my):
		case !my.Equal(old):
			clean = false
		case their.IsValid():
			mine.Set(key, their)
		default:
			mine.Clear(key)
		}
	}
	return clean
}
