package sqlaction

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/millrace-io/millrace/internal/database"
)

func (mySQL) describe(ctx context.Context, conn *sql.Conn, table string) ([]column, error) {
	schema, name := database.SplitTable(table)
	// MariaDB's JSON is text with a check, and only MariaDB reads the comment. A trigger may fill in a column that has no default.
	return queryColumns(ctx, conn, `
		SELECT COLUMN_NAME, COLUMN_TYPE, CASE
			WHEN DATA_TYPE = 'json' /*M! OR DATA_TYPE = 'longtext' AND EXISTS (SELECT 1 FROM information_schema.CHECK_CONSTRAINTS k
				WHERE k.CONSTRAINT_SCHEMA = c.TABLE_SCHEMA AND k.TABLE_NAME = c.TABLE_NAME
				AND k.CHECK_CLAUSE = CONCAT('json_valid(', CHAR(96 USING utf8), c.COLUMN_NAME, CHAR(96 USING utf8), ')')) */ THEN 'json'
			WHEN DATA_TYPE IN ('tinyint', 'smallint', 'mediumint', 'int', 'bigint', 'bit') THEN 'integer'
			WHEN DATA_TYPE IN ('decimal', 'float', 'double') THEN 'decimal'
			WHEN DATA_TYPE IN ('datetime', 'timestamp') THEN 'timestamp'
			WHEN DATA_TYPE = 'date' THEN 'date'
			WHEN DATA_TYPE LIKE '%blob' OR DATA_TYPE LIKE '%binary' THEN 'binary'
			ELSE 'text' END,
			IS_NULLABLE = 'NO' AND COLUMN_DEFAULT IS NULL AND EXTRA = '' AND DATA_TYPE <> 'enum'
				AND NOT EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE())
					AND EVENT_OBJECT_TABLE = ? AND EVENT_MANIPULATION = 'INSERT' AND ACTION_TIMING = 'BEFORE'),
			EXTRA LIKE '%VIRTUAL GENERATED%' OR EXTRA LIKE '%STORED GENERATED%',
			COLUMN_KEY = 'PRI' AND PRIVILEGES LIKE '%select%' AND SUM(COLUMN_KEY = 'PRI') OVER () = 1
		FROM information_schema.COLUMNS c WHERE `+ofTable+` ORDER BY ORDINAL_POSITION`, schema, name, schema, name)
}

func (mySQL) bind(c *column, v cell) any {
	switch c.class {
	case binary:
		return []byte(v.Text)
	case integer:
		// As text, a BIT would take the digits' bytes, and a comparison would go through a float.
		if whole, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return whole
		}
	default:
	}
	return v.Text
}
