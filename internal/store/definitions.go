package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/actionkind"
	"github.com/millrace-io/millrace/internal/resource"
)

// etcd takes 128 operations in a transaction, but counts nested ones by depth and
// not in total. It takes 1.5 MiB in a request.
const (
	opsPerNestedTxn = 60
	maxPartOps      = opsPerNestedTxn * opsPerNestedTxn
	maxPartBytes    = 1400 << 10
	maxChangeBytes  = 64 << 20
)

var (
	// ErrConflict means that the definitions changed after the draft was taken.
	ErrConflict = errors.New("the definitions have changed")
	// ErrTooLarge means that a change is past a limit of size.
	ErrTooLarge = fmt.Errorf("one resource holds at most %d KiB, and one change %d MiB: make it smaller, or apply it in parts", maxPartBytes>>10, maxChangeBytes>>20)
)

// Definitions are all environments and their resources at one revision, by name.
// Neither the maps nor the messages may be changed, except through a Draft.
//
// They are resolved: each has its environment's variables and override in force. So whatever
// checks or runs a definition needs to know of neither, and only the API reads Written.
type Definitions struct {
	Written Written

	Environments  map[string]*v1.Environment
	Connections   map[string]*v1.Connection
	Flows         map[string]*v1.Flow
	Schemas       map[string]*v1.Schema
	Secrets       map[string]*storev1.SealedSecret
	Subscriptions map[string]*v1.Subscription

	revision     int64
	sealingKeyID string
	// Of subscriptions, to guard what workers write about them.
	revisions map[string]revisions
	// resets holds the revision of each subscription's last reset, by uid.
	resets map[string]int64
}

type revisions struct{ create, mod int64 }

// NewDefinitions returns definitions that hold nothing.
func NewDefinitions() *Definitions {
	return &Definitions{
		Written:       newWritten(),
		Environments:  map[string]*v1.Environment{},
		Connections:   map[string]*v1.Connection{},
		Flows:         map[string]*v1.Flow{},
		Schemas:       map[string]*v1.Schema{},
		Secrets:       map[string]*storev1.SealedSecret{},
		Subscriptions: map[string]*v1.Subscription{},
		revisions:     map[string]revisions{},
		resets:        map[string]int64{},
	}
}

// Revision rises with each change.
func (d *Definitions) Revision() int64 { return d.revision }

// Settings fills in the defaults of sub.
func (d *Definitions) Settings(sub *v1.Subscription) resource.Settings {
	return actionkind.SettingsOf(sub, d.ResolvedEnvironment(resource.Split(sub.GetName()).Env))
}

// Has reports whether a resource inside an environment exists.
func (d *Definitions) Has(name string) bool {
	return d.Connections[name] != nil || d.Flows[name] != nil || d.Schemas[name] != nil || d.Secrets[name] != nil || d.Subscriptions[name] != nil
}

// Members lists the names of all resources inside environments.
func (d *Definitions) Members() []string {
	return slices.Concat(slices.Collect(maps.Keys(d.Connections)), slices.Collect(maps.Keys(d.Flows)), slices.Collect(maps.Keys(d.Schemas)),
		slices.Collect(maps.Keys(d.Secrets)), slices.Collect(maps.Keys(d.Subscriptions)))
}

// Ref pins a subscription, so that a write about it fails once it is gone.
type Ref struct {
	name, uid, topic, deadLetterTopic string
	revisions
	reset int64
	// laterCluster is set where the Ref is for the positions on another cluster than the subscription's first.
	laterCluster string
}

// Ref returns the pin of a stored subscription.
func (d *Definitions) Ref(name string) Ref {
	sub := d.Subscriptions[name]
	return Ref{
		name: name, uid: sub.GetUid(), topic: sub.GetTopic(), deadLetterTopic: resource.SettingsOf(sub, nil).DeadLetterTopic,
		revisions: d.revisions[name], reset: d.resets[sub.GetUid()],
	}
}

func (r Ref) exists() clientv3.Cmp { return createdAt(definitionsPrefix+r.name, r.create) }

func (d *Definitions) clone() *Definitions {
	c := *d
	c.Written = d.Written.clone()
	c.Environments = maps.Clone(d.Environments)
	c.Connections = maps.Clone(d.Connections)
	c.Flows = maps.Clone(d.Flows)
	c.Schemas = maps.Clone(d.Schemas)
	c.Secrets = maps.Clone(d.Secrets)
	c.Subscriptions = maps.Clone(d.Subscriptions)
	c.revisions = maps.Clone(d.revisions)
	c.resets = maps.Clone(d.resets)
	return &c
}

// set stores a record under name, or with nil removes it.
func (d *Definitions) set(name string, record *storev1.Record) {
	switch resource.Split(name).Collection {
	case resource.Environments:
		d.setEnvironment(name, record.GetEnvironment())
	case resource.Connections:
		setResolved(d, d.Written.Connections, d.Connections, name, record.GetConnection())
	case resource.Flows:
		setResolved(d, d.Written.Flows, d.Flows, name, record.GetFlow())
	case resource.Schemas:
		setOrDelete(d.Schemas, name, record.GetSchema())
	case resource.Secrets:
		setOrDelete(d.Secrets, name, record.GetSecret())
	case resource.Subscriptions:
		setResolved(d, d.Written.Subscriptions, d.Subscriptions, name, record.GetSubscription())
	default: // The other collections are not definitions.
	}
}

func setOrDelete[K comparable, V any](m map[K]*V, key K, value *V) {
	if value == nil {
		delete(m, key)
	} else {
		m[key] = value
	}
}

// Draft is the definitions as they would be after a change.
type Draft struct {
	*Definitions
	base    *Definitions
	changes map[string]*storev1.Record
	// history adds and drops revisions.
	history []clientv3.Op
	// audit adds entries to the audit log.
	audit []clientv3.Op
	// resetOps move subscriptions' positions.
	resetOps []clientv3.Op
}

// Draft starts a change.
func (d *Definitions) Draft() *Draft {
	return &Draft{Definitions: d.clone(), base: d, changes: map[string]*storev1.Record{}}
}

// Put creates or replaces a resource.
func (d *Draft) Put(name string, record *storev1.Record) {
	d.changes[name] = record
	d.set(name, record)
}

// Delete removes a resource, and a subscription's positions with it.
func (d *Draft) Delete(name string) { d.Put(name, nil) }

// Changed reports whether the draft has put or deleted the resource.
func (d *Draft) Changed(name string) bool {
	_, ok := d.changes[name]
	return ok
}

// CheckSize returns ErrTooLarge if Commit would.
func (d *Draft) CheckSize() error {
	_, err := d.ops()
	return err
}

func (d *Draft) ops() ([]clientv3.Op, error) {
	var ops []clientv3.Op
	for name, record := range d.changes {
		if record != nil {
			ops = append(ops, put(definitionsPrefix+name, record))
			continue
		}
		ops = append(ops, clientv3.OpDelete(definitionsPrefix+name))
		if d.base.Environments[name] != nil {
			ops = append(ops, deleteHistory(resource.Split(name).ID)...)
		}
		if sub := d.base.Subscriptions[name]; sub != nil {
			ops = append(ops,
				clientv3.OpDelete(positionsPrefix+sub.GetUid()+"/", clientv3.WithPrefix()),
				clientv3.OpDelete(resetsPrefix+sub.GetUid()),
				clientv3.OpDelete(streaksPrefix+sub.GetUid()))
		}
	}
	ops = slices.Concat(ops, d.history, d.resetOps, d.audit)
	size := 0
	for _, op := range ops {
		if size += opSize(op); opSize(op) > maxPartBytes || size > maxChangeBytes {
			return nil, ErrTooLarge
		}
	}
	return ops, nil
}

// Commit writes the whole draft, unless any definition has changed since it was taken.
// That one guard is what makes rules across resources hold between replicas.
func (s *Store) Commit(ctx context.Context, draft *Draft) error {
	ops, err := draft.ops()
	if err != nil || len(ops) == 0 {
		return err
	}
	return s.write(ctx, draft.revision, putInstallation(draft.sealingKeyID), ops)
}
