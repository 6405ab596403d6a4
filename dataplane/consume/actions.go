package consume

import (
	"errors"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/action/httpaction"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// newAction is where each kind of action is registered.
func newAction(definition *v1.Action, setup action.Setup) (action.Action, error) {
	if definition.GetHttp() != nil {
		return httpaction.New(definition, setup)
	}
	return nil, errors.New("this worker does not know the subscription's kind of action: upgrade it")
}
