package sqlaction

import (
	"context"
	"database/sql"
)

// class is what a column's type means for the values that go into it.
type class string

const (
	// textual is also any type that the database reads from text by itself.
	textual   class = "text"
	integer   class = "integer"
	decimal   class = "decimal"
	timestamp class = "timestamp"
	date      class = "date"
	jsonValue class = "json"
	binary    class = "binary"
	array     class = "array"
	// untyped is SQLite's column that keeps what it is given.
	untyped class = "untyped"
)

// column is one of a table's.
type column struct {
	name, typeName string
	class          class
	// required means NOT NULL with no default, and computed that it cannot be written.
	required, computed bool
	// identifies means that the column alone is the primary key, and that the account may read it.
	identifies bool
}

// queryColumns runs a query that gives the fields of a column, in their order.
func queryColumns(ctx context.Context, conn *sql.Conn, query string, args ...any) (columns []column, _ error) {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var c column
		if err := rows.Scan(&c.name, &c.typeName, &c.class, &c.required, &c.computed, &c.identifies); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, rows.Err()
}
