package sqlaction

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
)

// mySQL is MariaDB too.
type mySQL struct{}

func (mySQL) connector(t target) (driver.Connector, error) {
	// The driver serves LOAD DATA LOCAL only from files that a program has registered, and this one registers none.
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", net.JoinHostPort(t.dsn.Host, strconv.Itoa(int(t.dsn.Port)))
	config.User, config.Passwd, config.DBName = t.dsn.User, t.dsn.Password, t.dsn.Name
	config.TLS, config.AllowFallbackToPlaintext = t.tls, t.dsn.SSLMode == database.Prefer
	config.DialFunc, config.Timeout, config.Logger = t.host.Dial, connectTimeout, new(mysql.NopLogger)
	config.MaxAllowedPacket = 0 // The server's.
	stall := fmt.Sprint(stallLimit.Seconds())
	config.Params = map[string]string{
		// Without strict mode, a value that does not fit is cut or made zero.
		"sql_mode":  "CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')",
		"time_zone": "'+00:00'", "autocommit": "1",
		"wait_timeout": stall, "net_read_timeout": stall, "net_write_timeout": stall,
		"innodb_lock_wait_timeout": stall, "lock_wait_timeout": stall,
	}
	if err := config.Apply(mysql.Charset("utf8mb4", "")); err != nil {
		return nil, err
	}
	return mysql.NewConnector(config)
}

func (mySQL) begin() string { return "BEGIN" }

const ofTable = "TABLE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND TABLE_NAME = ?"

func (mySQL) vet(ctx context.Context, conn *sql.Conn, t *table) error {
	schema, name := database.SplitTable(t.name)
	var engine string
	err := conn.QueryRowContext(ctx, "SELECT ENGINE FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE) "+
		"WHERE TRANSACTIONS = 'NO' AND "+ofTable, schema, name).Scan(&engine)
	if err == nil {
		return fmt.Errorf("its engine %s cannot take back half a batch: use InnoDB", engine)
	} else if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if len(t.key) > 0 {
		// With no such index, every upsert would quietly be an insert.
		var key []string
		args := []any{schema, name, len(t.key)}
		for _, i := range t.key {
			key, args = append(key, t.columns[i].name), append(args, t.columns[i].name)
		}
		var index string
		err := conn.QueryRowContext(ctx, "SELECT INDEX_NAME FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0 AND "+ofTable+
			" GROUP BY INDEX_NAME HAVING COUNT(*) = ? AND COUNT(*) = SUM(COLUMN_NAME IN (?"+strings.Repeat(", ?", len(key)-1)+"))", args...).Scan(&index)
		if errors.Is(err, sql.ErrNoRows) {
			return fmt.Errorf("it has no unique index on the key (%s): create one", strings.Join(key, ", "))
		} else if err != nil {
			return err
		}
	}
	// Preparing checks the rights.
	text, _ := t.statement([]row{make(row, len(t.columns))})
	statement, err := conn.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	return statement.Close() //nolint:sqlclosecheck // It is never run.
}

func (mySQL) insert(ctx context.Context, conn *sql.Conn, t *table, rows []row) (result sql.Result, _ error) {
	// Preparing costs as much for each row as inserting does, so a statement is short enough to be used again.
	const rowsEach = 128
	prepared := statements{}
	defer prepared.close()
	for chunk := range slices.Chunk(rows, min(rowsEach, t.rowsPerStatement())) {
		text, args := t.statement(chunk)
		statement, err := prepared.get(ctx, conn, text) //nolint:sqlclosecheck // They are closed together.
		if err == nil {
			result, err = statement.ExecContext(ctx, args...)
		}
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

// mySQLRejections are the faults of a value whose SQLSTATE does not say so.
var mySQLRejections = []uint16{
	1118, // The row is too large.
	1153, // The packet is too large.
	1265, // Data would be cut.
	1364, // A column has no default.
	1366, // A value is of the wrong type.
	3819, // A check fails.
}

// mariaDBIDsExhausted has the SQLSTATE of a bad value, but says that AUTO_INCREMENT has no more, for any row.
const mariaDBIDsExhausted = 167

func (mySQL) classify(err error) v1.Outcome_Value {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return v1.Outcome_REJECTED
	} else if !ok {
		return v1.Outcome_VALUE_UNSPECIFIED
	}
	switch state := string(e.SQLState[:2]); {
	case e.Number == mariaDBIDsExhausted:
		return v1.Outcome_UNAVAILABLE
	case state == "22" || state == "23" || slices.Contains(mySQLRejections, e.Number):
		return v1.Outcome_REJECTED
	case state == "45": // A trigger's own signal.
		return v1.Outcome_FAILED
	}
	return v1.Outcome_UNAVAILABLE
}

// followUp has nothing to add, for MySQL names the column.
func (mySQL) followUp(_ context.Context, _ *sql.Conn, _ *table, _ []row, err error) error { return err }
