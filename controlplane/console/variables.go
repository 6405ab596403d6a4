package console

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// variableForm adds a variable, or changes one.
type variableForm struct {
	Name, Value string
	// Seen is the value that the user is about to replace, quoted, and empty for a new variable.
	Seen string
}

func (v *visit) variableNow(name string) string {
	if value, ok := v.Environment.GetVariables()[name]; ok {
		return fmt.Sprintf("%q", value)
	}
	return ""
}

func showVariables(v *visit) error {
	name := v.Value("edit")
	return v.render("variables", variableForm{name, v.Environment.GetVariables()[name], v.variableNow(name)})
}

// setVariable compares the one variable, so that changes of different ones do not meet.
func setVariable(v *visit) error {
	f := variableForm{strings.TrimSpace(v.Value("name")), v.lineValue("value"), v.Value("seen")}
	if now := v.variableNow(f.Name); now != f.Seen {
		text := "someone else has removed this variable: save again to bring it back"
		if now != "" {
			text = "this variable is now " + clip(200, now) + ": save again to replace that"
		}
		f.Seen = now
		return v.refuse("variables", f, faultAt("value", text))
	}
	err := v.askBeforeVariableMoves(f)
	if err == nil {
		_, err = v.api.ChangeVariables(v.ctx, &v1.ChangeVariablesRequest{Name: v.parent(), Set: map[string]string{f.Name: f.Value}, Etag: v.Environment.GetEtag()})
	}
	if err != nil {
		return v.refuse("variables", f, err)
	}
	return v.done(v.Path("variables"), "Saved "+f.Name+".")
}

// askBeforeVariableMoves wants a yes before a new value has subscriptions read other topics.
func (v *visit) askBeforeVariableMoves(f variableForm) error {
	if f.Seen == "" {
		return nil // No definition uses a variable that is not set.
	}
	all, err := v.api.ExportEnvironment(v.ctx, &v1.ExportEnvironmentRequest{Name: v.parent()})
	changed := proto.CloneOf(v.Environment)
	changed.Variables[f.Name] = f.Value
	var moves []string
	for _, r := range all.GetResources() {
		if sub := r.GetSubscription(); sub != nil && placeOf(v.Environment, sub) != placeOf(changed, sub) {
			moves = append(moves, r.GetId()+" to "+placeOf(changed, sub))
		}
	}
	if len(moves) == 0 {
		return err
	}
	list := strings.Join(moves, ", ")
	return v.agreed(questionError{
		Title: "Move " + count(len(moves), "subscription") + "?", Verb: "Move and save", Answer: list,
		Text: "This moves " + clip(600, list) + ". The messages that wait in the old topics do not run.",
	})
}

func removeVariable(v *visit) error {
	if _, err := v.api.ChangeVariables(v.ctx, &v1.ChangeVariablesRequest{Name: v.parent(), Remove: []string{v.ID()}, Etag: v.Value("etag")}); err != nil {
		return v.back(err)
	}
	return v.done(v.Path("variables"), "Removed "+v.ID()+".")
}
