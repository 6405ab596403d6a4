package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/schema"
)

func (p place) publishAction(action *v1.PublishAction) (f Faults) {
	if action.GetConnection() != "" {
		f.check("connection", resource.CheckID(action.GetConnection()))
	}
	f.check("topic", p.checkTopic(action.GetTopic()))
	p.optionalExpression(&f, "body", action.GetBody())
	p.optionalExpression(&f, "key", action.GetKey())
	p.optionalExpression(&f, "partition", action.GetPartition())
	f.enum("bodyFormat", action.GetBodyFormat())
	f.enum("keyFormat", action.GetKeyFormat())
	for _, use := range schema.UsesOfPublish("", action) {
		f.check(use.Field, schema.CheckRef(use.Format, use.Ref))
	}
	if len(action.GetHeaders()) > maxMapping {
		f.Add("headers", "has more than %d", maxMapping)
		return f
	}
	for _, name := range slices.Sorted(maps.Keys(action.GetHeaders())) {
		field := fmt.Sprintf("headers[%.100q]", name)
		if name == "" {
			f.Add(field, "needs a name")
		}
		_, err := p.scope.Template(action.GetHeaders()[name])
		f.check(field, err)
	}
	return f
}

func (p place) optionalExpression(f *Faults, field, source string) {
	_, err := p.scope.Optional(source)
	f.check(field, err)
}

// checkTopic checks the text around a topic's expressions.
func (p place) checkTopic(topic string) error {
	if secrets := resource.Template(topic).Secrets(); len(secrets) > 0 {
		return fmt.Errorf("holds the secret %q, and a topic's name is shown to many: use a variable", secrets[0])
	}
	template, err := p.scope.Template(topic)
	if err != nil {
		return err
	}
	var sample strings.Builder
	for _, part := range template {
		if part.Expression != nil {
			part.Text = "x"
		}
		sample.WriteString(part.Text)
	}
	return resource.CheckTopic(sample.String())
}
