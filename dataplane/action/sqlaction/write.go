package sqlaction

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
)

// write is one transaction, with a row for each event.
type write struct {
	*Action
	conn   *sql.Conn
	table  *table
	events []event.Event
	rows   []row
	once   bool
}

// commit returns the output, if that is read.
func (w *write) commit(ctx context.Context) (output []byte, err error) {
	if w.conn, err = w.connect(ctx); err != nil {
		return nil, err
	}
	defer w.conn.Close()
	if w.once {
		if err := w.positions.prepare(ctx, w.conn); err != nil {
			return nil, targetError{err}
		}
	}
	for {
		if output, err = w.attempt(ctx); err == nil {
			return output, nil
		}
		if _, undoErr := w.conn.ExecContext(ctx, "ROLLBACK"); undoErr != nil {
			discard(w.conn)
			return nil, err
		}
		missing, ok := errors.AsType[noPositionError](err)
		if !ok {
			return nil, w.dialect.followUp(ctx, w.conn, w.table, w.rows, err)
		}
		// Outside the transaction, where two of them would deadlock on MySQL's lock of the gap.
		if err := w.positions.add(ctx, w.conn, missing); err != nil {
			return nil, targetError{err}
		}
	}
}

func (w *write) attempt(ctx context.Context) (output []byte, err error) {
	if _, err := w.conn.ExecContext(ctx, w.dialect.begin()); err != nil {
		return nil, targetError{fmt.Errorf("starting a transaction: %w", err)}
	}
	rows := w.rows
	if w.once {
		if rows, err = w.positions.advance(ctx, w.conn, w.events, rows); err != nil {
			return nil, targetError{err}
		}
	}
	if w.output && len(rows) == 1 {
		output, err = w.insertOne(ctx, rows[0])
	} else if len(rows) > 0 {
		_, err = w.dialect.insert(ctx, w.conn, w.table, rows)
	}
	if err != nil {
		return nil, err
	}
	// A deferred constraint speaks now. With no answer the rows may be there, and must not become dead letters.
	if _, err = w.conn.ExecContext(ctx, "COMMIT"); err != nil && w.dialect.classify(err) == v1.Outcome_VALUE_UNSPECIFIED {
		return nil, targetError{fmt.Errorf("committing: %w", err)}
	}
	return output, err
}

// insertOne returns {"id": …}, the primary key of the row. With a key, a repeat gives the same.
func (w *write) insertOne(ctx context.Context, r row) ([]byte, error) {
	t := w.table
	var id sql.NullString
	var err error
	if t.id != nil && len(t.key) == 0 && w.kind != database.MySQL {
		text, args := t.statement([]row{r})
		err = w.conn.QueryRowContext(ctx, text+" RETURNING "+t.idText(), args...).Scan(&id)
	} else {
		var result sql.Result
		if result, err = w.dialect.insert(ctx, w.conn, t, []row{r}); err == nil && t.id != nil {
			id, err = w.findID(ctx, r, result)
		}
	}
	// A trigger may drop the row.
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	output := []byte(`{"id":`)
	switch {
	case !id.Valid:
		output = append(output, "null"...)
	case t.id.holdsNumbers() && format.CheckJSON([]byte(id.String)) == nil:
		output = append(output, id.String...)
	default:
		output = format.AppendString(output, id.String)
	}
	return append(output, '}'), nil
}

func (w *write) findID(ctx context.Context, r row, result sql.Result) (id sql.NullString, err error) {
	t := w.table
	if len(t.key) > 0 {
		text, args := t.lookUp(r)
		err = w.conn.QueryRowContext(ctx, text, args...).Scan(&id)
		return id, err
	}
	// MySQL has no RETURNING.
	if generated, err := result.LastInsertId(); err != nil || generated != 0 {
		return sql.NullString{String: strconv.FormatInt(generated, 10), Valid: true}, err
	}
	for i := range t.columns {
		if t.columns[i].identifies && !isAbsent(r[i]) {
			err = id.Scan(r[i])
		}
	}
	return id, err
}
