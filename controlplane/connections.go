package controlplane

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/millrace-io/millrace/controlplane/validate"
	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const testTimeout = 25 * time.Second

type connectionService struct {
	v1.UnimplementedConnectionServiceServer
	*Plane
}

func (s connectionService) CreateConnection(ctx context.Context, r *v1.CreateConnectionRequest) (*v1.Connection, error) {
	return connectionsWith(r.GetNewSecrets()).create(ctx, s.Plane, r.GetParent(), r.GetConnectionId(), r.GetConnection(), r.GetValidateOnly())
}

func (s connectionService) GetConnection(ctx context.Context, r *v1.GetConnectionRequest) (*v1.Connection, error) {
	return connections.get(ctx, s.Plane, r.GetName())
}

func (s connectionService) ListConnections(ctx context.Context, r *v1.ListConnectionsRequest) (*v1.ListConnectionsResponse, error) {
	found, next, err := connections.list(ctx, s.Plane, r.GetParent(), r)
	return &v1.ListConnectionsResponse{Connections: found, NextPageToken: next}, err
}

func (s connectionService) UpdateConnection(ctx context.Context, r *v1.UpdateConnectionRequest) (*v1.Connection, error) {
	return connectionsWith(r.GetNewSecrets()).update(ctx, s.Plane, r.GetConnection(), r.GetUpdateMask(), r.GetValidateOnly())
}

func (s connectionService) DeleteConnection(ctx context.Context, r *v1.DeleteConnectionRequest) (*emptypb.Empty, error) {
	return connections.delete(ctx, s.Plane, r)
}

func (s connectionService) TestConnection(ctx context.Context, r *v1.TestConnectionRequest) (*v1.TestConnectionResponse, error) {
	if len(r.GetNewSecrets()) > 0 && r.GetConnection() == nil {
		return nil, invalidField("newSecrets", errors.New("needs the unsaved connection that uses them"))
	}
	if err := s.authorizeTest(ctx, resource.Connections, &v1.TestSubscriptionRequest{Name: r.GetName(), Connection: r.GetConnection()}); err != nil {
		return nil, err
	}
	connection, err := s.connectionToTest(ctx, r.GetName(), r.GetConnection())
	if err != nil {
		return nil, err
	}
	// The worker puts in the saved secrets, and so takes only those out of its answer.
	values, masks := map[string]string{}, []string{}
	for _, id := range resource.SecretsOf(connection) {
		values[id] = "${secret." + id + "}"
		if value := r.GetNewSecrets()[id]; value != "" {
			values[id], masks = value, append(masks, value, "[secret]")
		}
	}
	response, err := askAny(ctx, s.relay, testTimeout, relayv1.RelayServiceClient.TestConnection,
		&v1.TestConnectionRequest{Connection: resource.WithSecrets(connection, values)})
	if err != nil {
		return nil, err
	}
	mask := strings.NewReplacer(masks...).Replace
	response.Error = mask(response.GetError())
	for _, check := range response.GetChecks() {
		check.Detail = mask(check.GetDetail())
	}
	return response, nil
}

// connectionsWith creates secrets in the same change as a connection.
func connectionsWith(newSecrets map[string]string) kind[*v1.Connection] {
	k := connections
	if len(newSecrets) == 0 {
		return k
	}
	// The check waits until the secrets are in: one that failed first would have them reported as missing too.
	k.check = func(*v1.Connection) validate.Faults { return nil }
	k.settle = func(e *edit, next, _ *v1.Connection) validate.Faults {
		owner := resource.Split(next.GetName())
		for _, id := range slices.Sorted(maps.Keys(newSecrets)) {
			name, field := owner.Sibling(resource.Secrets, id), fmt.Sprintf("newSecrets[%.100q]", id)
			if err := resource.CheckID(id); err != nil {
				e.faults.Add(field, "%v", err)
			} else if e.Has(name.String()) {
				e.faults.Add(field, "%s exists already: use it, or choose another id", describe(name))
			} else {
				secrets.put(e, name, &v1.Secret{Description: "For " + describe(owner), Value: new(newSecrets[id])}, field)
			}
		}
		return connections.checkIn(e.environmentFor(next), e.before.EnvironmentOf(next.GetName()), next)
	}
	return k
}

func (p *Plane) connectionToTest(ctx context.Context, name string, unsaved *v1.Connection) (*v1.Connection, error) {
	return connections.toTest(ctx, p, name, unsaved, "connection")
}
