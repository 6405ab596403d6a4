// Package actions is where each kind of action is registered.
package actions

import (
	"errors"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/action/execaction"
	"github.com/millrace-io/millrace/dataplane/action/flowaction"
	"github.com/millrace-io/millrace/dataplane/action/grpcaction"
	"github.com/millrace-io/millrace/dataplane/action/httpaction"
	"github.com/millrace-io/millrace/dataplane/action/publishaction"
	"github.com/millrace-io/millrace/dataplane/action/scriptaction"
	"github.com/millrace-io/millrace/dataplane/action/sqlaction"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// New prepares an action. It reaches no target, and its errors hold no secret.
func New(definition *v1.Action, setup action.Setup) (action.Action, error) {
	switch definition.GetKind().(type) {
	case *v1.Action_Flow:
		return flowaction.New(definition, setup, New)
	case *v1.Action_Script:
		return scriptaction.New(definition, setup)
	case *v1.Action_Exec:
		return execaction.New(definition, setup)
	case *v1.Action_Publish:
		return publishaction.New(definition, setup)
	case *v1.Action_Sql:
		return sqlaction.New(definition, setup)
	case *v1.Action_Grpc:
		return grpcaction.New(definition, setup)
	case *v1.Action_Http:
		return httpaction.New(definition, setup)
	}
	return nil, errors.New("this worker does not know the kind of action: upgrade it")
}
