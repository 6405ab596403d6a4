package sqlaction

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/expr"
)

func (sqLite) describe(ctx context.Context, conn *sql.Conn, table string) ([]column, error) {
	_, name := database.SplitTable(table)
	// The classes follow SQLite's rules of affinity.
	columns, err := queryColumns(ctx, conn, `
		WITH c AS (SELECT *, pk = 1 AND max(pk) OVER () = 1 AS sole FROM pragma_table_xinfo(?))
		SELECT name, type, CASE
			WHEN type LIKE 'JSON%' THEN 'json'
			WHEN type LIKE '%INT%' THEN 'integer'
			WHEN type LIKE '%CHAR%' OR type LIKE '%CLOB%' OR type LIKE '%TEXT%' THEN 'text'
			WHEN type LIKE '%BLOB%' THEN 'binary'
			WHEN type = '' OR type LIKE 'ANY' THEN 'untyped'
			ELSE 'decimal' END,
			"notnull" AND dflt_value IS NULL AND hidden = 0 AND NOT (sole AND type LIKE 'INTEGER'), hidden > 1, sole
		FROM c ORDER BY cid`, name)
	return columns, err
}

func (sqLite) bind(c *column, v cell) any {
	switch {
	case v.Kind == expr.Bytes || c.class == binary:
		return []byte(v.Text)
	case c.class == textual:
	case v.Kind == expr.Bool:
		return v.Text == "true"
	case v.Kind == expr.Number:
		if whole, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return whole
		}
		// A float holds 15 digits for sure. A longer number stays text, unless the column's type converts it.
		mantissa, _, scaled := strings.Cut(strings.ToLower(v.Text), "e")
		near, err := strconv.ParseFloat(v.Text, 64)
		if err == nil && (!scaled && len(mantissa) <= 16 || strconv.FormatFloat(near, 'f', -1, 64) == v.Text) {
			return near
		}
	}
	return v.Text
}
