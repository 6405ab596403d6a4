package sqlaction

import (
	"context"
	"database/sql"
	"encoding/hex"
	"strings"

	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/expr"
	"github.com/millrace-io/millrace/internal/rawjson"
)

func (postgres) describe(ctx context.Context, conn *sql.Conn, table string) ([]column, error) {
	// A trigger may fill in a column that has no default.
	return queryColumns(ctx, conn, `
		SELECT a.attname, format_type(a.atttypid, a.atttypmod), CASE
			WHEN b.typname IN ('json', 'jsonb') THEN 'json'
			WHEN b.typname IN ('int2', 'int4', 'int8') THEN 'integer'
			WHEN b.typname IN ('numeric', 'float4', 'float8') THEN 'decimal'
			WHEN b.typname IN ('timestamp', 'timestamptz') THEN 'timestamp'
			WHEN b.typname = 'date' THEN 'date'
			WHEN b.typname = 'bytea' THEN 'binary'
			WHEN b.typcategory = 'A' THEN 'array'
			ELSE 'text' END,
			a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND t.typdefault IS NULL
				AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = a.attrelid AND tgtype & 7 = 7),
			a.attgenerated <> '' OR a.attidentity = 'a',
			EXISTS (SELECT FROM pg_constraint WHERE conrelid = a.attrelid AND contype = 'p' AND conkey = ARRAY[a.attnum])
				AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
		WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, database.Postgres.QuoteTable(table))
}

func (postgres) bind(c *column, v cell) any {
	if c.class == binary {
		return `\x` + hex.EncodeToString([]byte(v.Text))
	}
	return v.Text
}

// appendArray writes a JSON list as an array's literal.
func appendArray(dst []byte, list rawjson.Value) []byte {
	dst = append(dst, '{')
	for i, element := range rawjson.Elements(list) {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch v := expr.ValueOf(element); v.Kind {
		case expr.Null:
			dst = append(dst, "NULL"...)
		case expr.List:
			dst = appendArray(dst, element)
		default:
			dst = append(append(append(dst, '"'), arrayEscaper.Replace(v.Text)...), '"')
		}
	}
	return append(dst, '}')
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
