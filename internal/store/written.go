package store

import (
	"maps"

	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resolve"
	"github.com/millrace-io/millrace/internal/resource"
)

// Written holds the kinds that take variables and overrides as users wrote them, which is how they are stored and shown.
type Written struct {
	Environments  map[string]*v1.Environment
	Connections   map[string]*v1.Connection
	Flows         map[string]*v1.Flow
	Subscriptions map[string]*v1.Subscription
}

func newWritten() Written {
	return Written{map[string]*v1.Environment{}, map[string]*v1.Connection{}, map[string]*v1.Flow{}, map[string]*v1.Subscription{}}
}

func (w Written) clone() Written {
	return Written{maps.Clone(w.Environments), maps.Clone(w.Connections), maps.Clone(w.Flows), maps.Clone(w.Subscriptions)}
}

// EnvironmentOf returns, as it was written, the environment that the named resource is in, or is.
func (d *Definitions) EnvironmentOf(name string) *v1.Environment {
	return d.Written.Environments[resource.Environment(resource.Split(name).Env).String()]
}

// ResolvedEnvironment returns the environment of that id with its variables put in, or nil.
func (d *Definitions) ResolvedEnvironment(id string) *v1.Environment {
	return d.Environments[resource.Environment(id).String()]
}

// setResolved keeps both forms of a definition, or with nil removes them.
func setResolved[M any, T interface {
	*M
	proto.Message
}](d *Definitions, written, resolved map[string]T, name string, definition T) {
	if definition == nil {
		delete(written, name)
		delete(resolved, name)
		return
	}
	written[name] = definition
	resolved[name] = resolve.In(d.EnvironmentOf(name), definition)
}

func (d *Definitions) setEnvironment(name string, env *v1.Environment) {
	old := d.Written.Environments[name]
	setResolved(d, d.Written.Environments, d.Environments, name, env)
	if env != nil && (old == nil || !maps.Equal(old.GetVariables(), env.GetVariables())) {
		resolveAgain(env, d.Written.Connections, d.Connections)
		resolveAgain(env, d.Written.Flows, d.Flows)
		resolveAgain(env, d.Written.Subscriptions, d.Subscriptions)
	}
}

func resolveAgain[T proto.Message](env *v1.Environment, written, resolved map[string]T) {
	id := resource.Split(env.GetName()).ID
	for name, definition := range written {
		if resource.Split(name).Env == id {
			resolved[name] = resolve.In(env, definition)
		}
	}
}
