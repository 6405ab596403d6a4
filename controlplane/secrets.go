package controlplane

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

type secretService struct {
	v1.UnimplementedSecretServiceServer
	*Plane
}

func (s secretService) CreateSecret(ctx context.Context, r *v1.CreateSecretRequest) (*v1.Secret, error) {
	return secrets.create(ctx, s.Plane, r.GetParent(), r.GetSecretId(), r.GetSecret(), r.GetValidateOnly())
}

func (s secretService) GetSecret(ctx context.Context, r *v1.GetSecretRequest) (*v1.Secret, error) {
	return secrets.get(ctx, s.Plane, r.GetName())
}

func (s secretService) ListSecrets(ctx context.Context, r *v1.ListSecretsRequest) (*v1.ListSecretsResponse, error) {
	found, next, err := secrets.list(ctx, s.Plane, r.GetParent(), r)
	return &v1.ListSecretsResponse{Secrets: found, NextPageToken: next}, err
}

func (s secretService) UpdateSecret(ctx context.Context, r *v1.UpdateSecretRequest) (*v1.Secret, error) {
	return secrets.update(ctx, s.Plane, r.GetSecret(), r.GetUpdateMask(), r.GetValidateOnly())
}

func (s secretService) DeleteSecret(ctx context.Context, r *v1.DeleteSecretRequest) (*emptypb.Empty, error) {
	return secrets.delete(ctx, s.Plane, r)
}
