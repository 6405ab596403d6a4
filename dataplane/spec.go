package dataplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-io/millrace/dataplane/consume"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

// spec is an enabled subscription with all that it refers to.
type spec struct {
	definition *v1.Subscription
	settings   resource.Settings
	ref        store.Ref
	connection *connection
	secrets    secretSet
	formats    func() (value, key format.Format, err error)
	// elders are older subscriptions with the same topic and group id, through other connections.
	elders []*spec
	// version differs whenever the groups must be started again.
	version string

	// shared is open while any group runs this spec. The tenure's lock guards both.
	shared *consume.Subscription
	users  int
}

// specsOf returns the specs by subscription name, keeping those of old that have not changed.
func (w *Worker) specsOf(definitions *store.Definitions, old map[string]*spec) map[string]*spec {
	var enabled []*v1.Subscription
	for _, sub := range definitions.Subscriptions {
		if sub.GetEnabled() {
			enabled = append(enabled, sub)
		}
	}
	slices.SortFunc(enabled, func(a, b *v1.Subscription) int {
		return cmp.Or(a.GetCreateTime().AsTime().Compare(b.GetCreateTime().AsTime()), cmp.Compare(a.GetName(), b.GetName()))
	})
	specs := make(map[string]*spec, len(enabled))
	alike := map[[2]string][]*spec{}
	for _, sub := range enabled {
		s := w.newSpec(definitions, sub)
		key := [2]string{s.settings.Topic, s.settings.GroupID}
		s.elders = slices.Clip(alike[key])
		for _, elder := range s.elders {
			s.version += " " + elder.settings.UID + elder.connection.key
		}
		if previous := old[sub.GetName()]; previous != nil && previous.version == s.version {
			s = previous
		}
		specs[sub.GetName()], alike[key] = s, append(alike[key], s)
	}
	return specs
}

func (w *Worker) newSpec(definitions *store.Definitions, sub *v1.Subscription) *spec {
	s := &spec{definition: sub, settings: definitions.Settings(sub), ref: definitions.Ref(sub.GetName())}
	s.connection = w.connections.get(definitions, s.settings.Connection.String())
	s.secrets = secretsOf(definitions, w.Key, s.settings.Name, sub.GetAction())
	value := formatChoice{definitions, s.connection, s.settings.Name.Env, s.settings.Format, sub.GetSchema()}
	key := formatChoice{definitions, s.connection, s.settings.Name.Env, s.settings.KeyFormat, sub.GetKeySchema()}
	s.version = strings.Join([]string{
		sub.GetEtag(), strconv.Itoa(s.settings.Weight), s.connection.key, s.secrets.version, value.version(), key.version(),
	}, " ")
	// Made now, so that a spec which outlives many revisions does not keep its own in memory.
	valueFormat, valueErr := w.formats.get(value)
	keyFormat, keyErr := w.formats.get(key)
	s.formats = func() (format.Format, format.Format, error) {
		return valueFormat, keyFormat, errors.Join(valueErr, keyErr)
	}
	return s
}

// yield catches the duplicate that the control plane could not: one saved
// while nothing could tell that two connections lead to the same cluster.
func (s *spec) yield(ctx context.Context, ls *links, clusterID string) error {
	for _, elder := range s.elders {
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		id, err := ls.clusterID(call, elder.connection)
		cancel()
		if err == nil && id == clusterID {
			return fmt.Errorf("subscription %q of environment %q reads the same topic of the same cluster with the group id %q: give one of them another groupId",
				elder.settings.Name.ID, elder.settings.Name.Env, s.settings.GroupID)
		}
	}
	return nil
}
