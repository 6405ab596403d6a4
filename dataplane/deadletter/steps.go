package deadletter

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/progress"
)

const (
	stepsHeader = "steps"
	// maxFinishedBytes keeps the header within a letter's headroom. A finished step that is left out
	// keeps its key all the same, unless a target refuses its repeat.
	maxFinishedBytes = 8 << 10
)

// steps is what a flow's letter says of its steps, over all runs of the message. It is stored as JSON.
//
// A redrive runs the whole flow again, for the steps' outputs are not kept: they may be large or
// confidential, and the flow may have changed. So every step keeps its idempotency key, and its target
// knows the repeat. The exception is a step that its target refused and that has never finished. The
// target may have stored the refusal under the old key, so that step takes the id of the redrive.
type steps struct {
	// ID is the event id of the first run. Keys start with it, except for the steps in IDs.
	ID  string            `json:"id"`
	IDs map[string]string `json:"ids,omitempty"`
	// Refused are the steps that take a new key.
	Refused []string `json:"refused,omitempty"`
	// Finished has the paths with their last index taken out, such as "notify[].send", and the indexes.
	Finished map[string]progress.Ranges `json:"finished,omitempty"`
}

// steps reads the header. A letter with none ran all steps under its event id, and names the one that failed.
func (s Stored) steps() steps {
	var stored steps
	if json.Unmarshal(s.header(stepsHeader), &stored) == nil && stored.ID != "" {
		return stored
	}
	return steps{ID: s.text("event-id"), Refused: []string{s.text("step")}}
}

// StepKeys returns the keys of a flow's steps in the redrive that gives the letter the event id.
func (s Stored) StepKeys(eventID string) *event.StepKeys {
	next := s.steps().renewed(eventID)
	return &event.StepKeys{Usual: next.ID, ByStep: next.IDs}
}

func (st steps) renewed(eventID string) steps {
	next := steps{ID: st.ID, IDs: map[string]string{}, Finished: st.Finished}
	maps.Copy(next.IDs, st.IDs)
	for _, path := range st.Refused {
		if path != "" {
			next.IDs[path] = eventID
		}
	}
	return next
}

// stepsHeaders returns nothing for a letter that is not a flow's.
func (l Letter) stepsHeaders() [][2]string {
	if !l.Flow {
		return nil
	}
	st := steps{ID: l.EventID}
	if l.Former != nil {
		st = l.Former.Letter.steps().renewed(l.EventID)
	}
	if l.Memo != nil {
		st.addFinished(slices.Sorted(maps.Keys(l.Memo.Outputs)))
		// Whatever the target has answered since, such a step may have finished there.
		st.addFinished(l.Memo.Unanswered)
	}
	// The letter of a skip has none: its last call may have been cut short, and may still take effect.
	if memo := l.Outcome.Memo; memo != nil {
		st.Refused = slices.DeleteFunc(slices.Clone(memo.Refused), st.hasFinished)
	}
	st.trimFinished()
	encoded, _ := json.Marshal(st) // Strings and numbers always encode.
	return [][2]string{{stepsHeader, string(encoded)}}
}

var lastIndex = regexp.MustCompile(`^(.*\[)(\d+)(\][^\[]*)$`)

// splitPath takes the last index out of a step's path. A step outside all loops has the index 0.
func splitPath(path string) (pattern string, index int64) {
	match := lastIndex.FindStringSubmatch(path)
	if match == nil {
		return path, 0
	}
	index, _ = strconv.ParseInt(match[2], 10, 64) // A loop has at most 10,000 items.
	return match[1] + match[3], index
}

func (st *steps) addFinished(paths []string) {
	if st.Finished == nil {
		st.Finished = map[string]progress.Ranges{}
	}
	for _, path := range paths {
		// The flow's own notes in the memo have this mark.
		if strings.Contains(path, "#") {
			continue
		}
		pattern, index := splitPath(path)
		indexes := st.Finished[pattern]
		indexes.Add(index, index+1)
		st.Finished[pattern] = indexes
	}
}

func (st *steps) hasFinished(path string) bool {
	pattern, index := splitPath(path)
	return st.Finished[pattern].Contains(index)
}

// trimFinished keeps the shortest paths first, which are those outside loops.
func (st *steps) trimFinished() {
	const rangeBytes = len(`{"From":1000,"To":1000},`)
	room := maxFinishedBytes
	shortestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, pattern := range slices.SortedFunc(maps.Keys(st.Finished), shortestFirst) {
		size := len(pattern) + len(`"":[],`) + len(st.Finished[pattern])*rangeBytes
		if size > room {
			delete(st.Finished, pattern)
			continue
		}
		room -= size
	}
}
