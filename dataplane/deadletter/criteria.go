package deadletter

import (
	"strings"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// Criteria select letters by time and error. Nil selects all.
type Criteria = storev1.Ledger_Criteria

func selectsAll(c *Criteria) bool {
	return c.GetSince() == nil && c.GetUntil() == nil && c.GetError() == ""
}

func tooEarly(c *Criteria, millis int64) bool {
	return c.GetSince() != nil && millis < c.GetSince().AsTime().Add(999_999).UnixMilli()
}

func tooLate(c *Criteria, millis int64) bool {
	return c.GetUntil() != nil && millis >= c.GetUntil().AsTime().Add(999_999).UnixMilli()
}

func meets(c *Criteria, s Stored) bool {
	return !tooEarly(c, s.Record.Timestamp) && !tooLate(c, s.Record.Timestamp) &&
		(c.GetError() == "" || strings.Contains(strings.ToLower(s.text("error")), c.GetError()))
}

// someMayMeet and allMeet spare the reading of a span.
func someMayMeet(c *Criteria, s *span) bool {
	return !tooEarly(c, s.GetLatest()) && !tooLate(c, s.GetEarliest())
}

func allMeet(c *Criteria, s *span) bool {
	return c.GetError() == "" && !tooEarly(c, s.GetEarliest()) && !tooLate(c, s.GetLatest())
}

// sweep closes the letters among its offsets that meet its criteria. As ranges,
// every second letter of a million would be too much to store.
type sweep struct {
	criteria *Criteria
	offsets  Offsets
}

func (w sweep) closes(s Stored) bool { return w.offsets.contains(s.Place()) && meets(w.criteria, s) }

func (w sweep) record() *storev1.Ledger_Sweep {
	return &storev1.Ledger_Sweep{Criteria: w.criteria, Offsets: w.offsets.record()}
}

func sweepOf(record *storev1.Ledger_Sweep, fault *error) sweep {
	return sweep{record.GetCriteria(), offsetsOf(record.GetOffsets(), fault)}
}
