package controlplane

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/access"
	"github.com/millrace-io/millrace/internal/resolve"
	"github.com/millrace-io/millrace/internal/resource"
)

// authorize judges an edit by what it changes, whichever call made it.
func (e *edit) authorize(ctx context.Context, all []alteration) error {
	caller := access.Caller(ctx)
	for _, text := range e.named {
		// "Unchanged" would confirm a guess at a secret's value, or at an environment that the caller may not see.
		name, roles := resource.Split(text), []access.Role{access.Viewer}
		if name.Collection == resource.Secrets {
			roles = e.configurers(name.Env)
		}
		if err := caller.Require(name.Env, roles...); err != nil {
			return err
		}
	}
	for _, a := range all {
		if a.redefines() {
			if err := caller.Require(a.name.Env, e.rolesFor(a)...); err != nil {
				return err
			}
		}
		if a.switched != v1.AuditEntry_Change_VERB_UNSPECIFIED {
			if err := caller.Require(a.name.Env, access.Operator); err != nil {
				return err
			}
		}
	}
	return nil
}

// configurers may set an environment's variables, secrets and error handler. Each of those can change where messages go.
func (e *edit) configurers(env string) []access.Role {
	if e.before.Environments[resource.Environment(env).String()].GetProtected() {
		return []access.Role{access.Deployer}
	}
	return []access.Role{access.Designer, access.Deployer}
}

// rolesFor lists the roles of which the caller needs one.
func (e *edit) rolesFor(a alteration) []access.Role {
	switch collection := a.name.Collection; {
	case collection == resource.Environments && (a.verb != v1.AuditEntry_Change_UPDATED || slices.Contains(a.fields, "protected")):
		return []access.Role{access.Admin}
	case collection == resource.Environments, collection == resource.Secrets:
		return e.configurers(a.name.Env)
	case e.deploying:
		return []access.Role{access.Deployer}
	case e.before.EnvironmentOf(a.name.String()).GetProtected():
		// Neither may, and both are told next how to deploy instead.
		return []access.Role{access.Designer, access.Deployer}
	default:
		return []access.Role{access.Designer}
	}
}

// authorizeTest lets through what an operator may test: saved definitions, with no action run. Any other
// test can send the environment's secrets anywhere. A connection's test has only name and connection set.
func (p *Plane) authorizeTest(ctx context.Context, of resource.Collection, r *v1.TestSubscriptionRequest) error {
	name, err := parseName("name", of, r.GetName())
	if err != nil {
		return err
	}
	var details []string
	if r.GetSubscription() != nil || r.GetConnection() != nil || len(r.GetFlows()) > 0 {
		details = append(details, "unsaved")
	}
	if r.GetRun() {
		details = append(details, "run")
	}
	if len(details) == 0 {
		return nil
	}
	snapshot, err := p.Mirror.Sync(ctx)
	if err != nil {
		return err
	}
	env, u := snapshot.EnvironmentOf(name.String()), user{access.Caller(ctx), name.Env, []access.Role{access.Designer}}
	if env.GetProtected() {
		u.roles = []access.Role{access.Admin}
	}
	if err := u.Require(name.Env, u.roles...); err != nil {
		return err
	}
	if env == nil {
		return notFound(resource.Environment(name.Env))
	}
	connection := name.ID
	if name.Collection == resource.Subscriptions {
		sub := snapshot.Subscriptions[name.String()]
		if r.GetSubscription() != nil {
			sub = resolve.In(env, r.GetSubscription())
		}
		actions := actionsOfSubscription(snapshot.Definitions, name.Env, sub)
		for i, flow := range r.GetFlows() {
			if resource.Split(flow.GetName()).Env != name.Env {
				return invalidField(fmt.Sprintf("flows[%d].name", i), fmt.Errorf("must be of the form %s", name.Sibling(resource.Flows, "{id}")))
			}
			actions = append(actions, actionsIn(resolve.In(env, flow))...)
		}
		if err := u.mayRun(snapshot.Definitions, sub, actions); err != nil {
			return err
		}
		connection = sub.GetConnection()
	}
	if r.GetConnection() != nil {
		if err := u.mayUse(connection, access.All); err != nil {
			return err
		}
	}
	return p.auditRequest(ctx, name, details...)
}
