package validate

import (
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/javascript"
	"github.com/millrace-io/millrace/internal/resource"
)

func (p place) scriptAction(action *v1.ScriptAction) (f Faults) {
	switch source := action.GetSource(); {
	case strings.TrimSpace(source) == "":
		f.Add("source", "is required: write function main(input) { … }")
	case len(resource.Template(source).Secrets()) > 0:
		f.Add("source", `names a secret, and none is put into a script: pass it in input, as in {"token": "${secret.ID}"}`)
	default:
		f.check("source", javascript.Check(source))
	}
	p.optionalExpression(&f, "input", action.GetInput())
	between(&f, "memoryMib", action.MemoryMib, 8, 512) //nolint:protogetter // Unset differs from 0.
	return f
}
