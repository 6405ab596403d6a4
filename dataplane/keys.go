package dataplane

import (
	"context"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
)

func (r relayService) ListKeys(context.Context, *relayv1.ListKeysRequest) (*relayv1.ListKeysResponse, error) {
	ids, err := r.Key.IDs()
	return &relayv1.ListKeysResponse{Ids: ids}, relayError(err)
}
