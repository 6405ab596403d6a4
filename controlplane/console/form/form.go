// Package form maps definitions to forms and to manifests, and back.
//
// A form is laid over a definition, and writes only the fields whose text the user has changed.
// So what it does not show, or cannot show exactly, stays as it is.
package form

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Widget is how a part is drawn.
type Widget string

// The first four hold other parts.
const (
	Card  Widget = "card"
	Fold  Widget = "fold"
	Group Widget = "group"
	// When applies while the control at its path has one of its values.
	When Widget = "when"

	Text  Widget = "text"
	Lines Widget = "lines"
	// Source is text with line numbers.
	Source Widget = "source"
	Topic  Widget = "topic"
	Choice Widget = "choice"
	Check  Widget = "check"
	Secret Widget = "secret"
	// Oneof chooses a member of the message at its path.
	Oneof Widget = "oneof"
	// Presence is checked while the message at its path is set, also to nothing.
	Presence Widget = "presence"
	List     Widget = "list"
	Pairs    Widget = "pairs"
	// Matches are a filter's fields.
	Matches Widget = "matches"
)

// Option is one entry of a select.
type Option struct{ Value, Label string }

// Row is one entry of a list, which has no key, or of a map.
type Row struct{ Key, Value string }

// Part is a control, or a set of them.
type Part struct {
	Widget Widget
	// Path is the field's, as the API's faults spell it. It is also the control's name.
	Path                     string
	Label, Hint, Placeholder string
	// KeyLabel names the first column of rows.
	KeyLabel string
	Options  []Option
	// Wide takes a whole line, Code is monospaced, and Redraws asks for the form again after a change.
	Wide, Code, Redraws bool
	// Closed offers no more of an enum than Options.
	Closed bool
	// Typed is Text or Lines for a Secret whose value can be typed.
	Typed Widget
	// Values are those for which a When applies.
	Values []string
	Parts  []*Part
	// suggest lists keys to offer, each with a placeholder as its value.
	suggest func() []Row

	// What follows is the state, from Read, Fill and Place.
	Value  string
	Rows   []Row
	Faults []string
	// Off is set for a When that does not apply, and InUse for a set that holds a value.
	Off, InUse bool
	unreadable bool
}

// Fault is what is wrong with a field, or with a line of text.
type Fault struct {
	Field, Text string
	Line        int
}

// Form is for one request: its parts hold state.
type Form []*Part

func (p *Part) holdsParts() bool { return slices.Contains([]Widget{Card, Fold, Group, When}, p.Widget) }

func (p *Part) holdsRows() bool { return p.Widget == List || p.Widget == Pairs || p.Widget == Matches }

// controls lists the controls in order. Those under a When that is off come only with all.
func (f Form) controls(all bool) (controls []*Part) {
	for _, p := range f {
		if !p.holdsParts() {
			controls = append(controls, p)
		} else if all || !p.Off {
			controls = append(controls, Form(p.Parts).controls(all)...)
		}
	}
	return controls
}

// Control returns the control of a path, or nil.
func (f Form) Control(path string) *Part {
	for _, p := range f.controls(true) {
		if p.Path == path {
			return p
		}
	}
	return nil
}

// Within reports whether a path is outer, or leads into it.
func Within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Place puts each fault at the nearest control that shows, and returns those that have none. It follows Fill.
func (f Form) Place(faults []Fault, word func(string) string) (rest []Fault) {
	controls := f.controls(false)
	for _, fault := range faults {
		var at *Part
		for _, p := range controls {
			if Within(fault.Field, p.Path) && (at == nil || len(p.Path) > len(at.Path)) {
				at = p
			}
		}
		inner := slices.IndexFunc(controls, func(p *Part) bool { return Within(p.Path, fault.Field) })
		text := word(Plain(fault.Text, labelsNear(controls, fault.Field)))
		switch {
		case at != nil && at.Path == fault.Field:
			at.Faults = append(at.Faults, text)
		case inner >= 0:
			controls[inner].Faults = append(controls[inner].Faults, text)
		case at != nil:
			at.Faults = append(at.Faults, Inner(strings.TrimPrefix(fault.Field, at.Path))+text)
		default:
			rest = append(rest, fault)
		}
	}
	return rest
}

// Unshown lists the fields that are set and that have no control.
func (f Form) Unshown(definition proto.Message) (paths []string) {
	controls := f.controls(true)
	var walk func(m protoreflect.Message, prefix string)
	walk = func(m protoreflect.Message, prefix string) {
		m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			path := prefix + field.JSONName()
			if slices.ContainsFunc(controls, func(p *Part) bool { return p.Path != path && Within(p.Path, path) }) {
				walk(value.Message(), path+".")
			} else if f.Control(path) == nil {
				paths = append(paths, path)
			}
			return true
		})
	}
	walk(definition.ProtoReflect(), "")
	slices.Sort(paths)
	return paths
}
