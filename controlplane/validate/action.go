package validate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/expr"
	"github.com/millrace-io/millrace/internal/resource"
)

const maxMapping = 500

// place is where an action stands.
type place struct {
	scope expr.Scope
	// alone means a subscription's own action, and batched that the subscription sets batch.
	alone, batched bool
}

// action checks the one at field.
func (p place) action(field string, action *v1.Action) (f Faults) {
	switch of := action.GetKind().(type) {
	case *v1.Action_Grpc:
		f = p.grpcAction(of.Grpc)
	case *v1.Action_Http:
		f = p.httpAction(of.Http)
	case *v1.Action_Publish:
		f = p.publishAction(of.Publish)
	case *v1.Action_Sql:
		f = p.sqlAction(of.Sql)
	case *v1.Action_Script:
		f = p.scriptAction(of.Script)
	case *v1.Action_Exec:
		f = p.execAction(of.Exec)
	case *v1.Action_Flow:
		f = p.flowAction(of.Flow)
	default:
		f.Add(field, "is required: give one of http, sql, grpc, publish, script, exec and flow")
		return f
	}
	f.duration("timeout", resource.TimeoutOf(action), time.Millisecond, time.Hour)
	return f.Under(field + "." + resource.KindOf(action))
}

func errorHandler(action *v1.Action) Faults {
	if action == nil {
		return nil
	}
	return place{scope: expr.Scope{Locals: expr.HandlerLocals}}.action("onError", action)
}

func (p place) expression(f *Faults, field, source string) {
	_, err := p.scope.Expression(source)
	f.check(field, err)
}

// mapping checks an expression for each name.
func (p place) mapping(f *Faults, field string, sources map[string]string) {
	if len(sources) > maxMapping {
		f.Add(field, "has more than %d", maxMapping)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		p.expression(f, fmt.Sprintf("%s[%.100q]", field, name), sources[name])
	}
}
