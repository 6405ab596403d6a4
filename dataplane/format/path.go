package format

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// pathError gathers the place of a fault on the way out, so that a good message pays nothing for it.
type pathError struct {
	// steps run from the fault to the root.
	steps []string
	err   error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	return fmt.Sprintf("at %.300s: %v", strings.TrimPrefix(strings.Join(steps, ""), "."), e.err)
}

func inField(name string, err error) error { return within("."+name, err) }

func inElement(index int, err error) error { return within("["+strconv.Itoa(index)+"]", err) }

func within(step string, err error) error {
	placed, ok := errors.AsType[*pathError](err)
	if !ok {
		placed = &pathError{err: err}
	}
	placed.steps = append(placed.steps, step)
	return placed
}

// expected does not quote the value, which may be private.
func expected(what string, found gjson.Result) error {
	kind := strings.ToLower(found.Type.String())
	switch {
	case found.IsObject():
		kind = "an object"
	case found.IsArray():
		kind = "an array"
	case found.Type == gjson.Number || found.Type == gjson.String:
		kind = "a " + kind
	}
	return fmt.Errorf("expected %.300s, and found %s", what, kind)
}

// member is a name and a value of a JSON object.
type member struct {
	name  string
	value gjson.Result
}

// membersOf keeps the object's order, and refuses a name that comes twice.
func membersOf(object gjson.Result) (members []member, err error) {
	seen := map[string]bool{}
	object.ForEach(func(name, value gjson.Result) bool {
		if seen[name.Str] {
			err = inField(name.Str, errors.New("it is given twice"))
		}
		seen[name.Str], members = true, append(members, member{name.Str, value})
		return err == nil
	})
	return members, err
}
