package deadletter

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/dataplane/progress"
	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	cursorVersion = 1
	// Kafka reads only forwards, so the newest come from windows, which widen while they are cheap.
	firstWindow, widestWindow = 128, 16 << 10
)

// cursor is what a search has left to look through. Letters that come after its first page are not in it.
type cursor struct{ *storev1.LedgerCursor }

func fingerprint(c *Criteria, more ...any) uint64 {
	at := func(set bool, t time.Time) string { return fmt.Sprint(set, t.Unix(), t.Nanosecond()) }
	return xxhash.Sum64(fmt.Appendf(nil, "%s %s %q %v",
		at(c.GetSince() != nil, c.GetSince().AsTime()), at(c.GetUntil() != nil, c.GetUntil().AsTime()), c.GetError(), more))
}

func (l *Ledger) cursor(token, purpose string, c *Criteria) (cursor, error) {
	query, parts := fingerprint(c, purpose, l.log), l.present()
	at := cursor{&storev1.LedgerCursor{FormatVersion: cursorVersion, Query: query}}
	if token == "" {
		for _, p := range parts {
			at.From, at.To = append(at.From, 0), append(at.To, p.counted)
		}
		return at, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || proto.Unmarshal(raw, at.LedgerCursor) != nil || at.GetFormatVersion() != cursorVersion || at.GetQuery() != query ||
		len(at.GetFrom()) != len(at.GetTo()) || len(at.GetTo()) > len(parts) {
		return at, ErrPageToken
	}
	for i := range at.GetTo() {
		at.From[i], at.To[i] = max(at.GetFrom()[i], 0), min(at.GetTo()[i], parts[i].counted)
	}
	return at, nil
}

// token is empty once nothing is left.
func (c cursor) token() string {
	for i, from := range c.GetFrom() {
		if from < c.GetTo()[i] {
			raw, _ := proto.Marshal(c.LedgerCursor) // Numbers always encode.
			return base64.RawURLEncoding.EncodeToString(raw)
		}
	}
	return ""
}

// tally is the open letters that a search found in each span, and the offsets that it got through.
type tally struct {
	bySpan  map[*span]int64
	total   int64
	through Offsets
}

// tally moves the cursor on until the deadline. It reads only the spans whose count does not give the answer.
func (b Book) tally(ctx context.Context, l *Ledger, c *Criteria, at cursor, deadline time.Time) (t tally, err error) {
	t = tally{bySpan: map[*span]int64{}, through: Offsets{}}
	for i, from := range at.GetFrom() {
		partition, to := int32(i), at.GetTo()[i]
		var whole []*span
		var known progress.Ranges
		for _, s := range l.parts[i].spans {
			if s.GetFrom() >= from && s.GetTo() <= to && allMeet(c, s) {
				whole = append(whole, s)
				known.Add(s.GetFrom(), s.GetTo())
			}
		}
		todo := without(within(l.candidates(partition, c), from, to), known)
		for len(todo) > 0 && time.Now().Before(deadline) {
			if todo, err = b.step(ctx, l, partition, todo, c, func(letter Stored) { t.bySpan[l.spanAt(letter.Place())]++ }); err != nil {
				return t, err
			}
		}
		if len(todo) > 0 {
			to = todo[0].From
		}
		for _, s := range whole {
			if s.GetTo() <= to {
				t.bySpan[s] += s.GetOpen()
			}
		}
		t.through.add(partition, from, to)
		at.From[i] = to
	}
	for _, count := range t.bySpan {
		t.total += count
	}
	return t, nil
}

// shelf is one partition in a listing.
type shelf struct {
	partition int32
	todo      progress.Ranges
	window    int64
	// found are read and not yet listed, the next one first.
	found []listed
}

type listed struct {
	offset, time int64
	letter       *v1.DeadLetter
}

func (b Book) refill(ctx context.Context, l *Ledger, s *shelf, c *Criteria, oldestFirst bool) (err error) {
	name := b.Settings.Name.String()
	keep := func(letter Stored) {
		s.found = append(s.found, listed{letter.Record.Offset, letter.Record.Timestamp, letter.Summary(name)})
	}
	if oldestFirst {
		s.todo, err = b.step(ctx, l, s.partition, s.todo, c, keep)
		return err
	}
	from := s.todo[len(s.todo)-1].To - s.window
	fetches, err := b.walk(ctx, l, s.partition, onward(s.todo, from), c, keep)
	s.todo = within(s.todo, 0, from)
	if fetches <= 2 {
		s.window = min(2*s.window, widestWindow)
	}
	slices.Reverse(s.found)
	return err
}

// left returns the offsets that the shelf has not listed.
func (s *shelf) left() (from, to int64) {
	rest := slices.Clone(s.todo)
	for _, f := range s.found {
		rest.Add(f.offset, f.offset+1)
	}
	if len(rest) == 0 {
		return 0, 0
	}
	return rest[0].From, rest[len(rest)-1].To
}

// page merges the partitions by time, and moves the cursor on.
func (b Book) page(ctx context.Context, l *Ledger, c *Criteria, at cursor, size int, oldestFirst bool, deadline time.Time) (letters []*v1.DeadLetter, err error) {
	shelves := make([]*shelf, len(at.GetFrom()))
	for i := range shelves {
		shelves[i] = &shelf{partition: int32(i), todo: within(l.candidates(int32(i), c), at.GetFrom()[i], at.GetTo()[i]), window: firstWindow}
	}
	// Each shelf is read once however late it is, so that every page gets further.
	for first := true; len(letters) < size; first = false {
		var next *shelf
		undecided := false
		for _, s := range shelves {
			if len(s.found) == 0 && len(s.todo) > 0 && (first || time.Now().Before(deadline)) {
				if err := b.refill(ctx, l, s, c, oldestFirst); err != nil {
					return nil, err
				}
			}
			if len(s.found) == 0 {
				undecided = undecided || len(s.todo) > 0
			} else if next == nil || (s.found[0].time < next.found[0].time) == oldestFirst {
				next = s
			}
		}
		if undecided && time.Now().Before(deadline) {
			continue
		}
		if undecided || next == nil {
			break
		}
		letters, next.found = append(letters, next.found[0].letter), next.found[1:]
	}
	for i, s := range shelves {
		at.From[i], at.To[i] = s.left()
	}
	return letters, nil
}
