package dataplane

import (
	"context"

	relayv1 "github.com/millrace-io/millrace/gen/millrace/relay/v1"
)

type usageService struct {
	relayv1.UnimplementedUsageServiceServer
	*Worker
}

// UsageService returns the service that tells the control plane how busy the worker is.
func (w *Worker) UsageService() relayv1.UsageServiceServer { return usageService{Worker: w} }

func (s usageService) GetUsage(context.Context, *relayv1.GetUsageRequest) (*relayv1.GetUsageResponse, error) {
	usage := new(relayv1.GetUsageResponse)
	for _, load := range s.loads {
		usage.SlotsUsed += int32(load.Runs)
	}
	return usage, nil
}
