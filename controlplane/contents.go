package controlplane

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/manifest"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

// bare returns a copy of a stored resource as a manifest holds it: without what the server sets.
func (k kind[T]) bare(d *store.Definitions, name string) *v1.Resource {
	m := proto.Clone(k.find(d, name)).ProtoReflect()
	for _, field := range []protoreflect.Name{"name", "uid", "etag", "create_time", "update_time"} {
		m.Clear(m.Descriptor().Fields().ByName(field))
	}
	r := &v1.Resource{Id: resource.Split(name).ID}
	r.ProtoReflect().Set(r.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(k.collection.Singular())), protoreflect.ValueOfMessage(m))
	for _, version := range r.GetSchema().GetVersions() {
		version.CreateTime = nil
	}
	return r
}

func (k kind[T]) allBare(d *store.Definitions, env string) (all []*v1.Resource) {
	for _, name := range k.namesIn(d, env) {
		all = append(all, k.bare(d, name))
	}
	return all
}

// definitionsOf returns copies of the kinds that a deployment carries.
func definitionsOf(d *store.Definitions, env string) []*v1.Resource {
	return slices.Concat(connections.allBare(d, env), schemas.allBare(d, env), flows.allBare(d, env), subscriptions.allBare(d, env))
}

// contents is what a revision holds: first the environment's settings, then its definitions, with no word on what is enabled.
type contents []*v1.Resource

func contentsOf(d *store.Definitions, env string) contents {
	all := append(contents{settingsOf(d, env)}, definitionsOf(d, env)...)
	for _, r := range all {
		if sub := r.GetSubscription(); sub != nil {
			sub.Enabled = nil
		}
	}
	return all
}

// settingsOf returns the fields of an environment that bear on how its subscriptions run.
func settingsOf(d *store.Definitions, env string) *v1.Resource {
	settings := environments.bare(d, resource.Environment(env).String())
	settings.GetEnvironment().Description, settings.GetEnvironment().Protected = "", nil
	return settings
}

// nameOf needs a resource that has a kind.
func nameOf(env string, r *v1.Resource) resource.Name {
	return resource.Environment(env).Sibling(resource.Collection(kindOf(r)+"s"), r.GetId())
}

func kindOf(r *v1.Resource) string {
	m := r.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().ByName("kind")); field != nil {
		return field.JSONName()
	}
	return ""
}

// changesTo lists what differs in next, and then what next lacks.
func (c contents) changesTo(env string, next contents) (changes []*v1.ResourceChange, err error) {
	old := map[resource.Name]*v1.Resource{}
	for _, r := range c {
		old[nameOf(env, r)] = r
	}
	add := func(t v1.ResourceChange_Type, name resource.Name, before, after *v1.Resource) {
		if err == nil {
			change := &v1.ResourceChange{Name: name.String(), Type: t}
			change.Diff, err = unified(pathOf(name), before, after)
			changes = append(changes, change)
		}
	}
	for _, r := range next {
		name := nameOf(env, r)
		if before := old[name]; before == nil {
			add(v1.ResourceChange_ADDED, name, nil, r)
		} else if !proto.Equal(before, r) {
			add(v1.ResourceChange_CHANGED, name, before, r)
		}
		delete(old, name)
	}
	for _, r := range c {
		if name := nameOf(env, r); old[name] != nil {
			add(v1.ResourceChange_REMOVED, name, r, nil)
		}
	}
	return changes, err
}

// unified shows a schema's versions only where nothing else differs, for they repeat its text.
func unified(label string, before, after *v1.Resource) (string, error) {
	sides := []*v1.Resource{withoutVersions(before), withoutVersions(after)}
	if proto.Equal(sides[0], sides[1]) {
		sides = []*v1.Resource{before, after}
	}
	var texts [2]string
	for i, side := range sides {
		if side != nil {
			var err error
			if texts[i], err = manifest.Encode(side); err != nil {
				return "", invalidField(label, fmt.Errorf("cannot be written as a manifest: %w", err))
			}
		}
	}
	return udiff.Unified("a/"+label, "b/"+label, texts[0], texts[1]), nil
}

func withoutVersions(r *v1.Resource) *v1.Resource {
	if r.GetSchema() != nil {
		r = proto.CloneOf(r)
		r.GetSchema().Versions = nil
	}
	return r
}

// etagOf differs whenever either side of a deployment does.
func etagOf(before, after contents) string {
	hash := sha256.New()
	for _, side := range []contents{before, after} {
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&v1.ExportEnvironmentResponse{Resources: side}) // It was decoded from protobuf.
		fmt.Fprintf(hash, "%d:%s", len(encoded), encoded)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}
