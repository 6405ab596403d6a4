package controlplane

import (
	"context"
	"slices"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

func (s environmentService) ExportEnvironment(ctx context.Context, r *v1.ExportEnvironmentRequest) (*v1.ExportEnvironmentResponse, error) {
	snapshot, err := s.Mirror.Sync(ctx)
	if err != nil {
		return nil, err
	}
	d, env := snapshot.Definitions, resource.Split(r.GetName()).Env
	if _, err := environments.lookup(d, r.GetName(), ""); err != nil {
		return nil, err
	}
	all := slices.Concat(environments.allBare(d, env), secrets.allBare(d, env), definitionsOf(d, env))
	for _, r := range all {
		if s := r.GetSchema(); s != nil {
			// A lone version that refers to nothing follows from the text.
			if s.Version = 0; len(s.GetVersions()) == 1 && len(s.GetReferences()) == 0 {
				s.Versions = nil
			}
		}
	}
	return &v1.ExportEnvironmentResponse{Resources: all}, nil
}
