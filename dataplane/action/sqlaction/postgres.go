package sqlaction

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
)

type postgres struct{}

func (postgres) connector(t target) (driver.Connector, error) {
	// pgx takes whatever is left unsaid from PG* variables and from files in the home folder, so all is said.
	config, err := pgx.ParseConfig("host=unset port=1 user=unset password=unset dbname=unset passfile='' connect_timeout=0 " +
		"sslmode=disable sslrootcert='' sslcert='' sslkey='' sslpassword='' sslnegotiation=postgres sslcertmode=allow " +
		"target_session_attrs=any require_auth='' min_protocol_version=3.0 max_protocol_version=3.0 channel_binding=" + t.dsn.ChannelBinding)
	if err != nil {
		return nil, err
	}
	config.Host, config.Port, config.Database, config.User, config.Password = t.dsn.Host, t.dsn.Port, t.dsn.Name, t.dsn.User, t.dsn.Password
	config.TLSConfig, config.Fallbacks, config.ConnectTimeout = t.tls, nil, connectTimeout
	if t.dsn.SSLMode == database.Prefer {
		config.Fallbacks = []*pgconn.FallbackConfig{{Host: t.dsn.Host, Port: t.dsn.Port}}
	}
	config.RuntimeParams = map[string]string{"application_name": "millrace", "client_encoding": "UTF8", "TimeZone": "UTC"}
	config.DialFunc = t.host.Dial
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	// Unnamed statements with text parameters pass through any pooler, and outlive a change of the table.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return stdlib.GetConnector(*config), nil
}

var postgresBegin = fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; "+
	"SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL lock_timeout = %[1]d", stallLimit.Milliseconds())

func (postgres) begin() string { return postgresBegin }

// vet plans an insert, which checks the rights and the key's index.
func (p postgres) vet(ctx context.Context, conn *sql.Conn, t *table) error {
	text, _ := t.statement([]row{t.blank()})
	_, err := conn.ExecContext(ctx, "EXPLAIN "+text)
	if p.classify(err) == v1.Outcome_REJECTED {
		return nil // A domain has refused the blank.
	}
	return err
}

// insert goes below database/sql and pgx, which would each copy every value.
func (postgres) insert(ctx context.Context, conn *sql.Conn, t *table, rows []row) (sql.Result, error) {
	if len(t.key) > 0 && !t.ignore && len(rows) > 1 {
		rows = lastOfEachKey(t, rows)
	}
	return driver.ResultNoRows, conn.Raw(func(raw any) error {
		own, _ := raw.(*stdlib.Conn)
		// With each statement sent as it is made, the server works on one while the next is encoded.
		pipeline := own.Conn().PgConn().StartPipeline(ctx)
		var values [][]byte
		for chunk := range slices.Chunk(rows, min(pipelinedRows, t.rowsPerStatement())) {
			text, args := t.statement(chunk)
			values = values[:0]
			for _, arg := range args {
				values = append(values, textOf(arg))
			}
			pipeline.SendQueryParams(text, values, nil, nil, nil)
			if err := pipeline.Flush(); err != nil {
				return errors.Join(err, pipeline.Close())
			}
		}
		return cmp.Or(pipeline.Sync(), pipeline.Close())
	})
}

// pipelinedRows keeps a statement within the processor's caches, at both ends.
const pipelinedRows = 64

// textOf returns nil for NULL alone.
func textOf(parameter any) []byte {
	text, ok := parameter.(string)
	if !ok {
		return nil
	} else if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text)) // It is only read.
}

// lastOfEachKey is needed because one statement cannot change a row twice. Keys that only
// the database knows to be equal, such as 1.0 and 1, get the batch rejected and so halved.
func lastOfEachKey(t *table, rows []row) []row {
	kept, seen := make([]row, 0, len(rows)), make(map[string]bool, len(rows))
	var key []byte
	for _, r := range slices.Backward(rows) {
		key = key[:0]
		for _, i := range t.key {
			key = fmt.Appendf(key, "%q", r[i])
		}
		if !seen[string(key)] {
			seen[string(key)], kept = true, append(kept, r)
		}
	}
	slices.Reverse(kept)
	return kept
}

// The codes of PostgreSQL's that differ from their class.
const (
	pgSequenceExhausted = "2200H"
	pgCheckViolation    = "23514"
	pgLockTimeout       = "55P03"
	pgCancelled         = "57014"
)

func (postgres) classify(err error) v1.Outcome_Value {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(e.Code) < 2 {
		return v1.Outcome_VALUE_UNSPECIFIED
	}
	switch {
	// A check with no name is a partition that nobody has created yet.
	case e.Code == pgSequenceExhausted, e.Code == pgCheckViolation && e.ConstraintName == "" && e.TableName != "":
		return v1.Outcome_UNAVAILABLE
	// Near wraparound the server refuses every write, with the code of a row that is too large.
	case e.Routine == "GetNewTransactionId", e.Routine == "GetNewMultiXactId":
		return v1.Outcome_UNAVAILABLE
	case e.Code == pgCancelled:
		return v1.Outcome_FAILED
	}
	switch e.Code[:2] {
	case "21", "22", "23", "44", "54": // A key twice, data, constraints, a view's check, limits.
		return v1.Outcome_REJECTED
	case "08", "0A", "25", "26", "28", "3D", "3F", "40", "42", "53", "55", "57", "58", "F0", "HV", "XX":
		return v1.Outcome_UNAVAILABLE
	}
	return v1.Outcome_FAILED // Mostly what a trigger has raised.
}

func (p postgres) followUp(ctx context.Context, conn *sql.Conn, t *table, rows []row, err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
	case e.Code == pgLockTimeout:
		// The server's own limit misses a worker that froze while it was sending a statement.
		_, _ = conn.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE application_name = 'millrace' AND usename = session_user AND datname = current_database() AND backend_xid IS NOT NULL
				AND wait_event = 'ClientRead' AND state_change < now() - $1 * interval '1 second'`, stallLimit.Seconds()) // The run is tried again either way.
	case len(rows) == 1 && strings.HasPrefix(e.Code, "22") && p.classify(err) == v1.Outcome_REJECTED && !errors.As(err, new(targetError)):
		// PostgreSQL does not say which value it could not read. Planning an insert reads one, and writes nothing.
		for i, value := range rows[0] {
			probe := t.blank()
			probe[i] = value
			text, args := t.statement([]row{probe})
			if _, probeErr := conn.ExecContext(ctx, "EXPLAIN "+text, args...); probeErr != nil {
				if found, ok := errors.AsType[*pgconn.PgError](probeErr); ok && found.Code == e.Code {
					return valueError{t.columns[i].name, err}
				}
			}
		}
	}
	return err
}
