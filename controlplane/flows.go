package controlplane

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

type flowService struct {
	v1.UnimplementedFlowServiceServer
	*Plane
}

func (s flowService) CreateFlow(ctx context.Context, r *v1.CreateFlowRequest) (*v1.Flow, error) {
	return flows.create(ctx, s.Plane, r.GetParent(), r.GetFlowId(), r.GetFlow(), r.GetValidateOnly())
}

func (s flowService) GetFlow(ctx context.Context, r *v1.GetFlowRequest) (*v1.Flow, error) {
	return flows.get(ctx, s.Plane, r.GetName())
}

func (s flowService) ListFlows(ctx context.Context, r *v1.ListFlowsRequest) (*v1.ListFlowsResponse, error) {
	found, next, err := flows.list(ctx, s.Plane, r.GetParent(), r)
	return &v1.ListFlowsResponse{Flows: found, NextPageToken: next}, err
}

func (s flowService) UpdateFlow(ctx context.Context, r *v1.UpdateFlowRequest) (*v1.Flow, error) {
	return flowsWithCallers(r.GetCallers()).update(ctx, s.Plane, r.GetFlow(), r.GetUpdateMask(), r.GetValidateOnly())
}

func (s flowService) DeleteFlow(ctx context.Context, r *v1.DeleteFlowRequest) (*emptypb.Empty, error) {
	return flows.delete(ctx, s.Plane, r)
}
