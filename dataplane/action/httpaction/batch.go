package httpaction

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
)

func (c *call) setBatch(events []event.Event) {
	// The key differs for each set of events, so that a target does not mistake half a batch for the whole.
	digest := xxhash.New()
	var id [48]byte
	size := 0
	for i := range events {
		size += events[i].Size()
		_, _ = digest.Write(events[i].Series.Append(id[:0], events[i].Offset)) // It never fails.
	}
	c.add("Idempotency-Key", fmt.Appendf(c.buf, "batch-%x", binary.BigEndian.AppendUint64(nil, digest.Sum64())))
	c.add("Millrace-Batch-Size", strconv.AppendInt(c.buf, int64(len(events)), 10))

	// An event holds its value three times, once of them in base64.
	c.batch = append(slices.Grow(c.batch, size*7/2), '[')
	for i := range events {
		c.batch = append(events[i].AppendJSON(c.batch), ',')
	}
	c.batch[len(c.batch)-1] = ']'
	c.body, c.replyLimit = c.batch, maxBatchReply
}

// namedItem is an element of a reply's "failed": an event id, or an object with one.
type namedItem struct {
	ID      string `json:"id"`
	Error   string `json:"error"`
	Outcome string `json:"outcome"`
}

func (n *namedItem) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &n.ID)
	}
	type object namedItem
	return json.Unmarshal(data, (*object)(n))
}

// namedFailures reads {"failed": [...]} from the reply to a batch. Any other reply means that
// all succeeded. One that may name failures and cannot be understood fails the whole batch.
func (a *Action) namedFailures(r *reply, events []event.Event) (map[int]action.Outcome, error) {
	if r.cut {
		return nil, fmt.Errorf("the reply to a batch broke off, or is longer than %d MiB", maxBatchReply>>20)
	}
	except := map[int]action.Outcome{}
	body := bytes.TrimLeft(r.body, "\uFEFF \t\r\n")
	if !bytes.HasPrefix(body, []byte("{")) || !bytes.Contains(body, []byte(`"failed"`)) {
		return except, nil
	}
	var answer struct {
		Failed json.RawMessage `json:"failed"`
	}
	var named []namedItem
	err := json.Unmarshal(body, &answer)
	if none := map[string]bool{"": true, "0": true, "false": true}; err == nil && !none[string(answer.Failed)] {
		err = json.Unmarshal(answer.Failed, &named)
	}
	if err != nil {
		return nil, errors.New(`the reply's "failed" is not a list of event ids: ` + a.redactor.Excerpt(string(body)))
	}
	if len(named) == 0 {
		return except, nil
	}
	indexes := make(map[string]int, len(events))
	for i := range events {
		indexes[events[i].ID()] = i
	}
	for _, item := range named {
		i, ok := indexes[item.ID]
		if !ok {
			return nil, fmt.Errorf("the reply names the failed event %q, which is not in the batch", a.redactor.Excerpt(item.ID))
		}
		cause := errors.New(strings.TrimSuffix("the target named it as failed: "+a.redactor.Excerpt(item.Error), ": "))
		if except[i] = action.Failed(cause); strings.EqualFold(item.Outcome, "rejected") {
			except[i] = action.Rejected(cause)
		}
	}
	return except, nil
}
