package sqlaction

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/expr"
	"github.com/millrace-io/millrace/internal/rawjson"
)

// row holds a parameter for each column that is written: nil for NULL, or absent.
type row []any

// absent stands for the column's default.
type absent struct{}

func isAbsent(parameter any) bool {
	_, is := parameter.(absent)
	return is
}

// cell is a value in the form that its column reads.
type cell = expr.Value

// source is where a column's value comes from.
type source struct {
	name string
	eval func(*event.Event, *expr.Event) (expr.Value, error)
	// document means the message's own text, which a JSON column parses. Any other string is a JSON string there.
	document bool
	// needsValue means that it reads the value, and so has no meaning for a tombstone unless it says which.
	needsValue bool
}

func sourcesOf(spec *v1.SqlAction, setup action.Setup) (sources []source, _ error) {
	mapping, err := setup.Scope().Mapping(spec.GetColumns())
	for _, field := range mapping {
		sources = append(sources, source{
			name: field.Name, document: strings.TrimSpace(spec.GetColumns()[field.Name]) == "text",
			needsValue: field.ReadsValue && !setup.Handler,
			eval:       func(_ *event.Event, seen *expr.Event) (expr.Value, error) { return field.Eval(seen) },
		})
	}
	if name := spec.GetMessageColumn(); name != "" && setup.Handler {
		sources = append(sources, source{name: name, eval: wholeEvent, document: true})
	} else if name != "" {
		sources = append(sources, source{name: name, eval: wholeMessage, document: true})
	}
	return sources, err
}

func wholeEvent(e *event.Event, _ *expr.Event) (expr.Value, error) {
	return expr.Value{Kind: expr.Object, Text: string(e.AppendJSON(nil))}, nil
}

func wholeMessage(e *event.Event, _ *expr.Event) (expr.Value, error) {
	switch {
	case e.Body == nil:
		return expr.ValueOf(nil), nil
	case e.Source.Format == format.Bytes:
		return expr.Value{Kind: expr.Bytes, Text: string(e.Body)}, nil
	}
	return expr.Value{Kind: expr.String, Text: string(e.Body)}, nil
}

// rowsOf maps events up to the first that does not fit, and says why that one does not.
func (t *table) rowsOf(events []event.Event) ([]row, error) {
	width := len(t.columns)
	rows, cells := make([]row, 0, len(events)), make(row, len(events)*width)
	var room rawjson.Members
	for n := range events {
		e, r := &events[n], cells[n*width:][:width]
		seen := e.ForMappings()
		if t.indexed {
			room = seen.Index(room)
		}
		for i := range r {
			var err error
			if r[i], err = t.parameter(i, e, seen); err != nil {
				return rows, valueError{t.columns[i].name, err}
			}
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func (t *table) parameter(i int, e *event.Event, seen *expr.Event) (parameter any, _ error) {
	c := &t.columns[i]
	v, err := t.sources[i].eval(e, seen)
	switch missing := err != nil && errors.Is(err, expr.ErrMissing); {
	case (missing || err == nil && v.Kind == expr.Null) && slices.Contains(t.key, i):
		return nil, errors.New("is part of the key, and its value is absent or null")
	case missing && e.Value == nil && t.sources[i].needsValue:
		// Defaults would make an empty row of it, or wipe the row that has its key.
		return nil, errors.New("reads a field, and the message is a tombstone: drop those with the filter condition value != null")
	case missing && c.required:
		return nil, fmt.Errorf("is NOT NULL and has no default: %w", err)
	case missing:
		return absent{}, nil
	case err != nil || v.Kind == expr.Null:
		return nil, err
	}
	if v, err = fit(t.kind, c, v, t.sources[i].document); err != nil {
		return nil, err
	}
	if c.class != binary && v.Kind != expr.Bytes {
		if !utf8.ValidString(v.Text) {
			return nil, errors.New("the text is not UTF-8: use a binary column, or the expression payload for base64")
		}
		if t.kind == database.Postgres && strings.IndexByte(v.Text, 0) >= 0 {
			return nil, errors.New(`the text holds \u0000, which PostgreSQL cannot store`)
		}
	}
	return t.dialect.bind(c, v), nil
}

// fit converts a value where the database would refuse it, or would change it and not say so.
func fit(kind database.Kind, c *column, v expr.Value, document bool) (cell, error) {
	switch {
	case c.class == binary || c.class == untyped:
		return v, nil
	case c.class == jsonValue && document && v.Kind == expr.String && format.CheckJSON([]byte(v.Text)) == nil:
		return v, nil
	case c.class == jsonValue:
		return cell{Kind: expr.String, Text: string(v.AppendJSON(nil))}, nil
	case v.Kind == expr.Bytes:
		return cell{Kind: expr.String, Text: base64.StdEncoding.EncodeToString([]byte(v.Text))}, nil
	case v.Kind == expr.Bool && (c.class == integer || c.class == decimal):
		return cell{Kind: expr.Number, Text: bit(v)}, nil
	case c.class == integer && kind != database.SQLite:
		return wholeNumber(v)
	case c.class == timestamp || c.class == date:
		return moment(c.class, v)
	case c.class == array && v.Kind == expr.List:
		return cell{Kind: expr.String, Text: string(appendArray(nil, []byte(v.Text)))}, nil
	}
	return v, nil
}

func bit(v expr.Value) string {
	if v.Text == "true" {
		return "1"
	}
	return "0"
}

// wholeNumber takes 2.0 and 1e3, which PostgreSQL would refuse, and refuses 1.5, which MySQL would round.
func wholeNumber(v expr.Value) (cell, error) {
	if !strings.ContainsAny(v.Text, ".eE") {
		return v, nil
	}
	// The float bounds the exponent, and with it the work of the exact reading.
	const longest, largest = 100, 1e20
	near, err := strconv.ParseFloat(v.Text, 64)
	mantissa, _, _ := strings.Cut(strings.ToLower(v.Text), "e")
	switch size := math.Abs(near); {
	case err != nil || len(v.Text) > longest:
	case strings.Trim(mantissa, "+-0.") == "":
		return cell{Kind: expr.Number, Text: "0"}, nil
	case size >= 1 && size < largest:
		if exact, ok := new(big.Rat).SetString(v.Text); ok && exact.IsInt() {
			return cell{Kind: expr.Number, Text: exact.Num().String()}, nil
		}
	}
	return v, fmt.Errorf("takes whole numbers, and this %s is none, or is too large", v.Kind)
}

// moment writes a time in UTC, since a column with no zone would drop the offset. Other text is the database's to read.
func moment(class class, v expr.Value) (cell, error) {
	if v.Kind != expr.Time && v.Kind != expr.String {
		return v, fmt.Errorf("takes a time, and got a %s: for Unix seconds write timestamp(int(value.at)), "+
			`and for milliseconds timestamp(0) + duration(string(value.at) + "ms")`, v.Kind)
	}
	if at, err := time.Parse(time.RFC3339Nano, strings.Replace(v.Text, " ", "T", 1)); err == nil && class == date {
		v.Text = at.Format(time.DateOnly)
	} else if err == nil {
		v.Text = at.UTC().Format("2006-01-02 15:04:05.999999")
	}
	return v, nil
}
