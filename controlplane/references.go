package controlplane

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// reference is one field's use of another resource.
type reference struct {
	field string
	to    resource.Name
}

func referencesOf(sub *v1.Subscription) []reference {
	name := resource.Split(sub.GetName())
	var references []reference
	if resource.CheckID(sub.GetConnection()) == nil {
		references = append(references, reference{"connection", name.Sibling(resource.Connections, sub.GetConnection())})
	}
	templates := resource.TemplatesOf(sub.GetAction())
	for _, field := range slices.Sorted(maps.Keys(templates)) {
		for _, id := range templates[field].Secrets() {
			references = append(references, reference{"action." + field, name.Sibling(resource.Secrets, id)})
		}
	}
	return references
}

func (e *edit) checkReferences() {
	for _, name := range e.named {
		sub := e.Subscriptions[name]
		if sub == nil {
			continue
		}
		for _, r := range referencesOf(sub) {
			if to := r.to.String(); e.Connections[to] == nil && e.Secrets[to] == nil {
				e.faults.Add(e.paths[name]+"."+r.field, "%v: create it first, or apply the two together", notFound(r.to))
			}
		}
	}
}

// remove deletes a resource that nothing uses.
func (e *edit) remove(name resource.Name) error {
	if name == resource.Environment(resource.DefaultEnvironment) {
		return refuse(codes.FailedPrecondition, "%s always exists", describe(name))
	}
	if users := e.usersOf(name); len(users) > 0 {
		const most = 5
		slices.Sort(users)
		list := strings.Join(users[:min(len(users), most)], ", ")
		if len(users) > most {
			list += fmt.Sprintf(" and %d more", len(users)-most)
		}
		return refuse(codes.FailedPrecondition, "%s is used by %s: change or delete that first", describe(name), list)
	}
	e.named = append(e.named, name.String())
	e.Delete(name.String())
	return nil
}

func (e *edit) usersOf(name resource.Name) (users []string) {
	if name.Collection == resource.Environments {
		for _, names := range [][]string{slices.Collect(connections.names(e.Definitions)), slices.Collect(secrets.names(e.Definitions))} {
			for _, text := range names {
				// Every subscription has a connection, so these two cover all.
				if member := resource.Split(text); member.Env == name.ID {
					users = append(users, describe(member))
				}
			}
		}
		return users
	}
	for text, sub := range e.Subscriptions {
		if slices.ContainsFunc(referencesOf(sub), func(r reference) bool { return r.to == name }) {
			users = append(users, describe(resource.Split(text)))
		}
	}
	return users
}
