package sqlaction

import (
	"context"
	"database/sql"
	"slices"
)

// class is what a column's type means for the values that go into it. convert.go says what each one takes.
type class string

// The classes of several databases.
const (
	textual class = "text"
	// other is a type with one strict text form, which the database checks: uuid, inet, a PostgreSQL enum.
	other   class = "other"
	integer class = "integer"
	// decimal holds finite numbers, and floating also NaN and the infinities.
	decimal  class = "decimal"
	floating class = "floating"
	// timestamp has no zone, and instant has one.
	timestamp class = "timestamp"
	instant   class = "instant"
	date      class = "date"
	clock     class = "time"
	jsonValue class = "json"
	binary    class = "binary"
)

// The classes of PostgreSQL.
const (
	boolean    class = "boolean"
	bitString  class = "bit string"
	zonedClock class = "time with zone"
	interval   class = "interval"
	hstore     class = "hstore"
	array      class = "array"
	// ranges is a range or a multirange.
	ranges    class = "range"
	composite class = "composite"
	// localMoney is money on a server that would read a decimal point as a separator of thousands.
	localMoney class = "local money"
)

// The classes of MySQL.
const (
	bitField class = "bit field"
	year     class = "year"
	enum     class = "enum"
	set      class = "set"
)

// The classes of SQLite, where a column's type only converts text that looks like a number.
const (
	// untyped keeps what it is given.
	untyped class = "untyped"
	// looseNumber is declared as a number, and looseOther as a type that SQLite takes for one, such as UUID.
	looseNumber    class = "loose number"
	looseOther     class = "loose other"
	looseTimestamp class = "loose timestamp"
	looseDate      class = "loose date"
)

// column is one of a table's, or a part of such a column's type.
type column struct {
	name, typeName string
	class          class
	// baseType stands in for a typeName that does not show what the column holds, as that of a domain does not.
	baseType string
	// capacity is set for a column of the key, and for its parts.
	capacity *capacity
	// parts is set for an array, a range and a composite.
	parts *parts
	// required means NOT NULL with no default, and computed that it cannot be written.
	required, computed bool
	// identifies means that the column alone is the primary key, and that the account may read it.
	identifies bool
	// looseCollation means that the column takes some different texts for equal, such as "a" and "A".
	looseCollation bool
}

// parts are what a type of PostgreSQL's is made of.
type parts struct {
	// columns are a composite's fields, or else just the type of the elements or of the bounds.
	columns []column
	// delimiter stands between an array's elements.
	delimiter string
}

func (c *column) holdsNumbers() bool {
	return slices.Contains([]class{integer, decimal, floating, looseNumber}, c.class)
}

// described is a column as a query gives it, with no class yet.
type described struct {
	column
	// dataType is what the database's own describe needs to find the class.
	dataType string
}

// queryColumns runs a query that gives the name, typeName, dataType, required, computed and identifies of each column.
// classify then sets its class.
func queryColumns(ctx context.Context, conn *sql.Conn, classify func(*described) error, query string, args ...any) ([]column, error) {
	found, err := queryDescribed(ctx, conn, query, args...)
	if err != nil {
		return nil, err
	}
	var columns []column
	for _, d := range found {
		if err := classify(&d); err != nil {
			return nil, err
		}
		columns = append(columns, d.column)
	}
	return columns, nil
}

func queryDescribed(ctx context.Context, conn *sql.Conn, query string, args ...any) (found []described, _ error) {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var d described
		if err := rows.Scan(&d.name, &d.typeName, &d.dataType, &d.required, &d.computed, &d.identifies); err != nil {
			return nil, err
		}
		found = append(found, d)
	}
	return found, rows.Err()
}
