package controlplane

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/schema"
)

func (s environmentService) Apply(ctx context.Context, r *v1.ApplyRequest) (*v1.ApplyResponse, error) {
	env, err := parseName("parent", resource.Environments, r.GetParent())
	if err != nil {
		return nil, err
	}
	response := new(v1.ApplyResponse)
	return response, s.change(ctx, r.GetValidateOnly(), func(e *edit) error {
		response.Results = make([]*v1.ApplyResponse_Result, len(r.GetResources()))
		for _, i := range applyOrder(r.GetResources()) {
			response.Results[i] = e.apply(env, r.GetResources()[i], fmt.Sprintf("resources[%d]", i))
		}
		// Looked up last, for the request may create it.
		if e.Environments[env.String()] == nil {
			return notFound(env)
		}
		return nil
	})
}

// applyOrder puts each resource after what its check reads: its environment, and for a schema those that it refers to.
func applyOrder(resources []*v1.Resource) (order []int) {
	var others []int
	for _, i := range schema.Order(resources) {
		if resources[i].GetEnvironment() != nil {
			order = append(order, i)
		} else {
			others = append(others, i)
		}
	}
	return append(order, others...)
}

// apply puts one resource. path is where the request holds it, or empty for one that comes from the store.
func (e *edit) apply(env resource.Name, given *v1.Resource, path string) *v1.ApplyResponse_Result {
	if err := resource.CheckID(given.GetId()); err != nil {
		e.faults.Add(path+".id", "%v", err)
		return nil
	}
	switch of := given.GetKind().(type) {
	case *v1.Resource_Environment:
		return environments.apply(e, env, given.GetId(), of.Environment, path)
	case *v1.Resource_Connection:
		return connections.apply(e, env, given.GetId(), of.Connection, path)
	case *v1.Resource_Flow:
		return flows.apply(e, env, given.GetId(), of.Flow, path)
	case *v1.Resource_Schema:
		e.histories[env.Sibling(resource.Schemas, given.GetId()).String()] = of.Schema.GetVersions()
		return schemas.apply(e, env, given.GetId(), of.Schema, path)
	case *v1.Resource_Secret:
		if name := env.Sibling(resource.Secrets, given.GetId()).String(); e.paths[name] == "" {
			e.valueless[name] = of.Secret.Value == nil
		}
		return secrets.apply(e, env, given.GetId(), of.Secret, path)
	case *v1.Resource_Subscription:
		return subscriptions.apply(e, env, given.GetId(), of.Subscription, path)
	}
	e.faults.Add(path, "has no kind: give an environment, a connection, a flow, a schema, a secret or a subscription")
	return nil
}

func (k kind[T]) apply(e *edit, env resource.Name, id string, given T, path string) *v1.ApplyResponse_Result {
	name := env.Sibling(k.collection, id)
	if e.paths[name.String()] != "" {
		e.faults.Add(path+".id", "%s is given twice", describe(name))
		return nil
	}
	if path == "" {
		path = pathOf(name)
	} else {
		path += "." + k.collection.Singular()
	}
	return &v1.ApplyResponse_Result{Name: name.String(), Change: k.put(e, name, proto.CloneOf(given), path)}
}
