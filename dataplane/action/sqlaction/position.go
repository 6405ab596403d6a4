package sqlaction

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/progress"
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/resource"
)

const (
	positionVersion = 1
	// A row matters only until Kafka has the same position. One that has rested for
	// forgetAfter is taken for a deleted subscription's, and is made again if it is needed.
	forgetAfter = 90 * 24 * time.Hour
	tidyEvery   = 24 * time.Hour
)

// positions records which offsets are written, in the transaction that writes them. A partition has
// one row, whatever its generation. The row's lock makes an old owner and a new one take turns.
type positions struct {
	kind     database.Kind
	table    string
	settings *resource.Settings
	// turn is held through a run, and guards tidied.
	turn chan struct{}
	// tidied is zero until the table is known to be there.
	tidied time.Time
}

func newPositions(kind database.Kind, table string, settings *resource.Settings) *positions {
	return &positions{kind: kind, table: table, settings: settings, turn: make(chan struct{}, 1)}
}

// sql puts in the table for {table}, the server's clock for {now}, and the database's own marks for parameters.
func (p *positions) sql(text string) string {
	now := map[database.Kind]string{
		database.Postgres: "CAST(extract(epoch FROM now()) AS BIGINT)", database.MySQL: "UNIX_TIMESTAMP()", database.SQLite: "unixepoch()",
	}[p.kind]
	var b []byte
	for n, part := range strings.Split(text, "?") {
		if n > 0 {
			b = appendMark(b, p.kind, n)
		}
		b = append(b, part...)
	}
	return strings.Replace(strings.Replace(string(b), "{now}", now, 1), "{table}", p.kind.QuoteTable(p.table), 1)
}

func (p *positions) exists(ctx context.Context, conn *sql.Conn) (bool, error) {
	columns, err := dialects[p.kind].describe(ctx, conn, p.table)
	return len(columns) > 0, err
}

func (p *positions) howToCreate() string {
	command := "millrace position-table " + string(p.kind)
	if p.table != database.PositionTable {
		command += " --table " + p.table
	}
	return fmt.Sprintf("have the statement that `%s` prints run, or set atLeastOnce: true", command)
}

// prepare creates the table if need be, and once a day deletes the rows that nobody uses.
func (p *positions) prepare(ctx context.Context, conn *sql.Conn) error {
	if !p.tidied.IsZero() && time.Since(p.tidied) < tidyEvery {
		return nil
	}
	// IF NOT EXISTS alone needs the right to create, and fails where two workers race.
	there, err := p.exists(ctx, conn)
	if err == nil && !there {
		_, err = conn.ExecContext(ctx, p.kind.PositionDDL(p.table))
		there, _ = p.exists(ctx, conn) // The first error says more.
	}
	if !there {
		return fmt.Errorf("the position table %q cannot be created: %s: %w", p.table, p.howToCreate(), err)
	}
	p.tidy(ctx, conn)
	p.tidied = time.Now()
	return nil
}

// tidy may fail, for an account need not have the right to delete. It goes row by row, so as to wait for no lock on a row in use.
func (p *positions) tidy(ctx context.Context, conn *sql.Conn) {
	old := fmt.Sprintf("updated_unix < {now} - %.0f", forgetAfter.Seconds())
	for {
		var uid, topic string
		var partition int32
		if conn.QueryRowContext(ctx, p.sql("SELECT subscription_uid, topic, partition_id FROM {table} WHERE "+old+" LIMIT 1")).Scan(&uid, &topic, &partition) != nil {
			return
		}
		result, err := conn.ExecContext(ctx, p.sql("DELETE FROM {table}"+whereRow+" AND "+old), uid, topic, partition)
		if err != nil {
			return
		}
		if deleted, _ := result.RowsAffected(); deleted == 0 {
			return
		}
	}
}

const whereRow = " WHERE subscription_uid = ? AND topic = ? AND partition_id = ?"

// noPositionError lists the partitions of a batch, of which one at least has no row yet.
type noPositionError []int32

func (noPositionError) Error() string { return "a partition has no position yet" }

// add makes the missing rows, with nothing done.
func (p *positions) add(ctx context.Context, conn *sql.Conn, partitions []int32) error {
	conflict := " ON CONFLICT DO NOTHING"
	if p.kind == database.MySQL {
		conflict = " ON DUPLICATE KEY UPDATE topic = topic"
	}
	insert := p.sql("INSERT INTO {table} (subscription_uid, topic, partition_id, subscription, format_version, " +
		"topic_id, generation, floor_offset, done_ranges, updated_unix) VALUES (?, ?, ?, ?, ?, '', 0, 0, '[]', {now})" + conflict)
	for _, partition := range partitions {
		name := p.settings.Name.Env + "/" + p.settings.Name.ID
		if _, err := conn.ExecContext(ctx, insert, p.settings.UID, p.settings.Topic, partition, name, positionVersion); err != nil {
			return fmt.Errorf("the position table %q: %w", p.table, err)
		}
	}
	return nil
}

// advance marks the events as written, and returns the rows of those that were not before.
func (p *positions) advance(ctx context.Context, conn *sql.Conn, events []event.Event, rows []row) (fresh []row, err error) {
	origins := map[int32]*event.Origin{}
	for i := range events {
		partition, _ := events[i].Position()
		origins[partition] = events[i].Origin
	}
	done, err := p.lock(ctx, conn, origins)
	if err == nil {
		fresh = make([]row, 0, len(rows))
		for i := range events {
			if partition, offset := events[i].Position(); !done[partition].IsDone(offset) {
				done[partition].Done(offset, offset+1)
				fresh = append(fresh, rows[i])
			}
		}
		err = p.save(ctx, conn, origins, done)
	}
	if err != nil {
		p.tidied = time.Time{} // The table may be gone.
		return nil, fmt.Errorf("the position table %q: %w", p.table, err)
	}
	return fresh, nil
}

// lock reads what is done in each partition.
func (p *positions) lock(ctx context.Context, conn *sql.Conn, origins map[int32]*event.Origin) (map[int32]*progress.Tracker, error) {
	query := p.sql("SELECT format_version, topic_id, generation, floor_offset, done_ranges FROM {table}" + whereRow)
	if p.kind != database.SQLite {
		query += " FOR UPDATE"
	}
	done := map[int32]*progress.Tracker{}
	// All take the locks in one order, so none deadlock.
	partitions := slices.Sorted(maps.Keys(origins))
	for _, partition := range partitions {
		var s stored
		err := conn.QueryRowContext(ctx, query, p.settings.UID, p.settings.Topic, partition).Scan(&s.version, &s.topicID, &s.generation, &s.floor, &s.ranges)
		if errors.Is(err, sql.ErrNoRows) {
			return nil, noPositionError(partitions)
		}
		if err == nil {
			done[partition], err = s.tracker(origins[partition])
		}
		if err != nil {
			return nil, fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return done, nil
}

func (p *positions) save(ctx context.Context, conn *sql.Conn, origins map[int32]*event.Origin, done map[int32]*progress.Tracker) error {
	update := p.sql("UPDATE {table} SET topic_id = ?, generation = ?, floor_offset = ?, done_ranges = ?, updated_unix = {now}" + whereRow)
	for partition, origin := range origins {
		tracker := done[partition]
		// What the subscription has filtered or given up on closes the gaps.
		for _, r := range origin.Done() {
			tracker.Done(r.From, r.To)
		}
		ranges, _ := json.Marshal(append([]uint64{}, tracker.Above().Lengths(tracker.Floor())...)) // Numbers always encode.
		if _, err := conn.ExecContext(ctx, update, origin.TopicID, int64(origin.Generation), tracker.Floor(), string(ranges),
			p.settings.UID, p.settings.Topic, partition); err != nil {
			return err
		}
	}
	return nil
}

// stored is a row of the table.
type stored struct {
	version    int
	topicID    string
	generation uint64
	floor      int64
	ranges     []byte
}

func (s *stored) tracker(origin *event.Origin) (*progress.Tracker, error) {
	tracker := new(progress.Tracker)
	switch {
	case s.version > positionVersion:
		return nil, fmt.Errorf("its row has format version %d, and this Millrace reads up to %d: upgrade it", s.version, positionVersion)
	case s.generation > origin.Generation:
		// This is an old owner that has slept through a reset.
		return nil, fmt.Errorf("its row is of generation %d, and this worker reads generation %d: if that lasts, reset the subscription to where it should go on", s.generation, origin.Generation)
	case s.generation < origin.Generation || s.topicID != origin.TopicID:
		return tracker, nil
	}
	var lengths []uint64
	jsonErr := json.Unmarshal(s.ranges, &lengths)
	above, err := progress.FromLengths(s.floor, lengths)
	if jsonErr != nil || err != nil {
		return nil, errors.New("its row is damaged: delete it, at the price of writing the last batch again")
	}
	tracker.Done(0, s.floor)
	for _, r := range above {
		tracker.Done(r.From, r.To)
	}
	return tracker, nil
}
