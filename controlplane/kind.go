package controlplane

import (
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/controlplane/validate"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/fieldcheck"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/seal"
	"github.com/millrace-io/millrace/internal/store"
)

// definition is any resource that users write.
type definition interface {
	comparable
	proto.Message
	GetName() string
	GetEtag() string
}

// kind is what sets one kind of resource apart. The standard methods are written once, over this.
type kind[T definition] struct {
	collection resource.Collection
	names      func(*store.Definitions) iter.Seq[string]
	// find returns what a caller may see, as it was written, or nil.
	find   func(d *store.Definitions, name string) T
	record func(*seal.Key, T) *storev1.Record
	check  func(T) fieldcheck.Faults
	// reveal, if set, adds to a copy of the stored resource what find leaves out.
	reveal func(*seal.Key, *store.Definitions, T)
	// inherit, if set, fills in the fields that stay as they are when left out. old may be nil.
	inherit func(next, old T)
	// settle, if set, completes a resource that passed its check, from the others. old may be nil.
	settle func(e *edit, next, old T) fieldcheck.Faults
}

var environments = kind[*v1.Environment]{
	collection: resource.Environments,
	names:      func(d *store.Definitions) iter.Seq[string] { return maps.Keys(d.Environments) },
	find:       func(d *store.Definitions, name string) *v1.Environment { return d.Written.Environments[name] },
	record: func(_ *seal.Key, env *v1.Environment) *storev1.Record {
		return &storev1.Record{Kind: &storev1.Record_Environment{Environment: env}}
	},
	check: validate.Environment,
	inherit: func(next, old *v1.Environment) {
		// A manifest that only means to set variables must not lift the protection.
		if next.Protected == nil && old.GetProtected() {
			next.Protected = new(true)
		} else if !next.GetProtected() {
			next.Protected = nil
		}
	},
}

var connections = kind[*v1.Connection]{
	collection: resource.Connections,
	names:      func(d *store.Definitions) iter.Seq[string] { return maps.Keys(d.Connections) },
	find:       func(d *store.Definitions, name string) *v1.Connection { return d.Written.Connections[name] },
	record: func(_ *seal.Key, connection *v1.Connection) *storev1.Record {
		return &storev1.Record{Kind: &storev1.Record_Connection{Connection: connection}}
	},
	check: validate.Connection,
}

var flows = kind[*v1.Flow]{
	collection: resource.Flows,
	names:      func(d *store.Definitions) iter.Seq[string] { return maps.Keys(d.Flows) },
	find:       func(d *store.Definitions, name string) *v1.Flow { return d.Written.Flows[name] },
	record: func(_ *seal.Key, flow *v1.Flow) *storev1.Record {
		return &storev1.Record{Kind: &storev1.Record_Flow{Flow: flow}}
	},
	check: validate.Flow,
}

var secrets = kind[*v1.Secret]{
	collection: resource.Secrets,
	names:      func(d *store.Definitions) iter.Seq[string] { return maps.Keys(d.Secrets) },
	find:       func(d *store.Definitions, name string) *v1.Secret { return d.Secrets[name].GetSecret() },
	record: func(key *seal.Key, secret *v1.Secret) *storev1.Record {
		return &storev1.Record{Kind: &storev1.Record_Secret{Secret: key.Seal(secret)}}
	},
	check: validate.Secret,
	reveal: func(key *seal.Key, d *store.Definitions, secret *v1.Secret) {
		// One that does not open has no value, and so must be given a new one.
		if value, err := key.Open(d.Secrets[secret.GetName()]); err == nil {
			secret.Value = &value
		}
	},
	inherit: func(next, old *v1.Secret) {
		if next.Value == nil {
			next.Value = new(old.GetValue())
		}
	},
}

var subscriptions = kind[*v1.Subscription]{
	collection: resource.Subscriptions,
	names:      func(d *store.Definitions) iter.Seq[string] { return maps.Keys(d.Subscriptions) },
	find:       func(d *store.Definitions, name string) *v1.Subscription { return d.Written.Subscriptions[name] },
	record: func(_ *seal.Key, sub *v1.Subscription) *storev1.Record {
		return &storev1.Record{Kind: &storev1.Record_Subscription{Subscription: sub}}
	},
	check: validate.Subscription,
	inherit: func(next, old *v1.Subscription) {
		if next.Status = nil; next.Enabled == nil {
			next.Enabled = new(old.GetEnabled())
		}
	},
}

// namesIn lists those of one environment, sorted.
func (k kind[T]) namesIn(d *store.Definitions, env string) (names []string) {
	for name := range k.names(d) {
		if resource.Split(name).Env == env {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
