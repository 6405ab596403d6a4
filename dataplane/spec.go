package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-io/millrace/dataplane/consume"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/seal"
	"github.com/millrace-io/millrace/internal/store"
)

// spec is an enabled subscription with all that it refers to.
type spec struct {
	definition *v1.Subscription
	settings   resource.Settings
	ref        store.Ref
	connection *v1.Connection
	secrets    map[string]*storev1.SealedSecret
	// elders are older subscriptions with the same topic and group id, through other connections.
	elders []*spec
	// version differs whenever the groups must be started again.
	version string

	// shared is open while any group runs this spec. The tenure's lock guards both.
	shared *consume.Subscription
	users  int
}

// specsOf returns the specs by subscription name, keeping those of old that have not changed.
func specsOf(definitions *store.Definitions, old map[string]*spec) map[string]*spec {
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
	alike := map[[3]string][]*spec{}
	for _, sub := range enabled {
		s := newSpec(definitions, sub)
		key := [3]string{s.settings.Name.Env, s.settings.Topic, s.settings.GroupID}
		s.elders = slices.Clip(alike[key])
		for _, elder := range s.elders {
			s.version += " " + elder.settings.UID + linkKey(elder.connection)
		}
		if previous := old[sub.GetName()]; previous != nil && previous.version == s.version {
			s = previous
		}
		specs[sub.GetName()], alike[key] = s, append(alike[key], s)
	}
	return specs
}

func newSpec(definitions *store.Definitions, sub *v1.Subscription) *spec {
	s := &spec{definition: sub, settings: definitions.Settings(sub), ref: definitions.Ref(sub.GetName()), secrets: map[string]*storev1.SealedSecret{}}
	s.connection = definitions.Connections[s.settings.Connection.String()]
	parts := []string{sub.GetEtag(), strconv.Itoa(s.settings.Weight), linkKey(s.connection)}
	for _, id := range resource.SecretsOf(sub.GetAction()) {
		s.secrets[id] = definitions.Secrets[s.settings.Name.Sibling(resource.Secrets, id).String()]
		parts = append(parts, s.secrets[id].GetSecret().GetEtag())
	}
	s.version = strings.Join(parts, " ")
	return s
}

func (s *spec) openSecrets(key *seal.Key) (map[string]string, error) {
	values := map[string]string{}
	for id, sealed := range s.secrets {
		var err error
		if values[id], err = key.Open(sealed); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// yield catches the duplicate that the control plane could not: one saved
// while nothing could tell that two connections lead to the same cluster.
func (s *spec) yield(ctx context.Context, ls *links, clusterID string) error {
	for _, elder := range s.elders {
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		l := ls.acquire(elder.connection)
		id, err := l.cluster.ID(call)
		ls.release(l)
		cancel()
		if err == nil && id == clusterID {
			return fmt.Errorf("subscription %q reads the same topic of the same cluster with the group id %q: give one of them another groupId",
				elder.settings.Name.ID, s.settings.GroupID)
		}
	}
	return nil
}
