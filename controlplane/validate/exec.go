package validate

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const (
	maxProgram = 1000
	maxArgs    = 100
)

func (p place) execAction(action *v1.ExecAction) (f Faults) {
	switch program := action.GetProgram(); {
	case program == "":
		f.Add("program", "is required: name a file in the workers' --exec-dir, such as score.py")
	case strings.Contains(program, "${"):
		f.Add("program", "is fixed text, which no message or secret may choose: pass those in args or input")
	case !fs.ValidPath(program) || program == "." || strings.ContainsAny(program, "\\:\x00") || len(program) > maxProgram:
		f.Add("program", "must be a path inside the workers' --exec-dir, such as tools/score.py, with no . or .. and no slash at either end")
	}
	p.optionalExpression(&f, "input", action.GetInput())
	for _, code := range slices.Sorted(maps.Keys(action.GetOutcomes())) {
		field, outcome := fmt.Sprintf("outcomes[%d]", code), action.GetOutcomes()[code]
		between(&f, field, &code, 0, 255)
		if f.enum(field, outcome); outcome == v1.Outcome_VALUE_UNSPECIFIED {
			f.Add(field, "must be SUCCEEDED, REJECTED, FAILED or UNAVAILABLE")
		}
	}
	if len(action.GetArgs()) > maxArgs {
		f.Add("args", "has more than %d", maxArgs)
		return f
	}
	for i, arg := range action.GetArgs() {
		field := fmt.Sprintf("args[%d]", i)
		switch template, err := p.scope.Template(arg); {
		case err != nil:
			f.check(field, err)
		case len(resource.Template(arg).Secrets()) > 0:
			f.Add(field, "holds a secret, and every user of a machine can read arguments: pass it in input")
		case strings.ContainsRune(arg, 0):
			f.Add(field, "holds a zero byte, which no argument can")
		case p.batched && !template.Fixed():
			f.Add(field, "holds an expression, and one process takes a whole batch: pass the value in input")
		}
	}
	return f
}
