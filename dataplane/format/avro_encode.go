package format

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/twmb/avro/atype"

	"github.com/millrace-io/millrace/internal/schema"
)

var errTooManyTries = errors.New("finding the branches of its unions, or filling in its defaults, takes too many steps")

func (c avroCodec) encode(body Body) ([]byte, error) {
	w := avroWriter{datum: make([]byte, 0, len(body.Data)), budget: 1<<20 + 2*maxNesting*len(body.Data)}
	err := w.value(c.root, gjson.ParseBytes(body.Data))
	return w.datum, err
}

type avroWriter struct {
	datum []byte
	// budget is the bytes of JSON that may still be looked at. Trying branches can double the work at each level.
	budget int
	depth  int
	// inDefault is set while a field's default is written, which knows no logical types.
	inDefault bool
}

func (w *avroWriter) value(t *schema.AvroType, v gjson.Result) error {
	if w.budget -= len(v.Raw) + 1; w.budget < 0 || len(w.datum) > 4*maxSize {
		return errTooManyTries
	}
	if t.Kind == atype.Union {
		return w.union(t, v)
	} else if w.fit(t, v) == noFit {
		return expected(t.String(), v)
	}
	switch t.Kind {
	case atype.Null:
		return nil
	case atype.Boolean:
		w.datum = append(w.datum, byte(v.Int()))
		return nil
	case atype.Int, atype.Long:
		return w.integer(t, v)
	case atype.Float, atype.Double:
		return w.float(t, v)
	case atype.String:
		if t.Logical == atype.UUID && !w.inDefault {
			if _, err := parseUUID(v.Str); err != nil {
				return err
			}
		}
		w.string(v.Str)
		return nil
	case atype.Bytes, atype.Fixed:
		return w.blob(t, v)
	case atype.Enum:
		symbol := slices.Index(t.Symbols, v.Str)
		if symbol < 0 {
			return fmt.Errorf("%v has no such symbol: it has %.300s", t, strings.Join(t.Symbols, ", "))
		}
		w.long(int64(symbol))
		return nil
	}
	// The body's depth is checked, but defaults add to it.
	if w.depth++; w.depth > maxNesting {
		return errTooDeep
	}
	defer func() { w.depth-- }()
	if t.Kind == atype.Array {
		return w.array(t, v.Array())
	}
	members, err := membersOf(v)
	if err != nil {
		return err
	} else if t.Kind == atype.Map {
		return w.mapping(t, members)
	}
	return w.record(t, members)
}

// How well a JSON value's type suits an Avro type. A union tries its branches from the best fit down.
const (
	noFit = iota
	looseFit
	plainFit
	closeFit
)

func (w *avroWriter) fit(t *schema.AvroType, v gjson.Result) int {
	kind := t.Kind
	if t.Logical != "" && !w.inDefault {
		kind = t.Logical
	}
	number, text := v.Type == gjson.Number, v.Type == gjson.String
	var closely, plainly, loosely bool
	switch kind {
	case atype.Null:
		closely = v.Type == gjson.Null
	case atype.Boolean:
		closely = v.IsBool()
	case atype.Int, atype.Long:
		closely = number
	case atype.Double:
		plainly, loosely = number, text
	case atype.Float:
		loosely = number || text
	case atype.Decimal, atype.BigDecimal:
		closely, loosely = number, text
	case atype.String:
		plainly = text
	case atype.Bytes, atype.Fixed:
		loosely = text
	case atype.Enum, atype.UUID:
		closely = text
	case atype.Array:
		closely = v.IsArray()
	case atype.Map:
		plainly = v.IsObject()
	case atype.Record, atype.Duration:
		closely = v.IsObject()
	default: // A date or a time.
		closely, loosely = text, number
	}
	switch {
	case closely:
		return closeFit
	case plainly:
		return plainFit
	case loosely:
		return looseFit
	}
	return noFit
}

func (w *avroWriter) union(t *schema.AvroType, v gjson.Result) (first error) {
	start := len(w.datum)
	for want := closeFit; want > noFit; want-- {
		for i, branch := range t.Branches {
			fit := w.fit(branch, v)
			if w.inDefault && fit != noFit {
				// The specification gives a default to the first branch that takes it.
				fit = closeFit
			}
			if fit != want {
				continue
			}
			w.long(int64(i))
			err := w.value(branch, v)
			if err == nil || errors.Is(err, errTooManyTries) || errors.Is(err, errTooDeep) {
				return err
			}
			w.datum, first = w.datum[:start], cmp.Or(first, err)
		}
	}
	return cmp.Or(first, expected(t.String(), v))
}

func (w *avroWriter) record(t *schema.AvroType, members []member) error {
	given := make(map[string]gjson.Result, len(members))
	for _, m := range members {
		given[m.name] = m.value
	}
	// Before any field is written: it tells a union's records apart cheaply, and a typo is the likelier fault.
	known := 0
	for _, field := range t.Fields {
		if _, ok := given[field.Name]; ok {
			known++
		}
	}
	for i := 0; known < len(members); i++ {
		if name := members[i].name; !slices.ContainsFunc(t.Fields, func(f schema.AvroField) bool { return f.Name == name }) {
			return inField(name, fmt.Errorf("%v has no such field", t))
		}
	}
	for _, field := range t.Fields {
		var err error
		if v, ok := given[field.Name]; ok {
			err = w.value(field.Type, v)
		} else {
			err = w.absent(field)
		}
		if err != nil {
			return inField(field.Name, err)
		}
	}
	return nil
}

func (w *avroWriter) absent(field schema.AvroField) error {
	if field.Default != "" {
		defer func(was bool) { w.inDefault = was }(w.inDefault)
		w.inDefault = true
		return w.value(field.Type, gjson.Parse(field.Default))
	}
	if w.value(field.Type, gjson.Parse("null")) != nil {
		return errors.New("it is missing, and has no default")
	}
	return nil
}

func (w *avroWriter) array(t *schema.AvroType, items []gjson.Result) error {
	if len(items) > 0 {
		w.long(int64(len(items)))
	}
	for i, item := range items {
		if err := w.value(t.Element, item); err != nil {
			return inElement(i, err)
		}
	}
	w.long(0)
	return nil
}

func (w *avroWriter) mapping(t *schema.AvroType, members []member) error {
	if len(members) > 0 {
		w.long(int64(len(members)))
	}
	for _, m := range members {
		w.string(m.name)
		if err := w.value(t.Element, m.value); err != nil {
			return inField(m.name, err)
		}
	}
	w.long(0)
	return nil
}

func (w *avroWriter) integer(t *schema.AvroType, v gjson.Result) error {
	if v.Type == gjson.String {
		n, err := parseAvroTime(t.Logical, v.Str)
		w.long(n)
		return err
	}
	bits := 64
	if t.Kind == atype.Int {
		bits = 32
	}
	n, ok := parseInteger(v.Raw, bits)
	if !ok {
		return fmt.Errorf("expected a whole number of at most %d bits", bits)
	}
	w.long(n)
	return nil
}

func (w *avroWriter) float(t *schema.AvroType, v gjson.Result) (err error) {
	bits := 64
	if t.Kind == atype.Float {
		bits = 32
	}
	f, named := nonFinite[v.Str]
	if v.Type == gjson.String && !named {
		return expected(t.Kind, v)
	} else if !named {
		if f, err = strconv.ParseFloat(v.Raw, bits); err != nil {
			return fmt.Errorf("the number is too large for a %s", t.Kind)
		}
	}
	if bits == 32 {
		w.datum = binary.LittleEndian.AppendUint32(w.datum, math.Float32bits(float32(f)))
	} else {
		w.datum = binary.LittleEndian.AppendUint64(w.datum, math.Float64bits(f))
	}
	return nil
}

func (w *avroWriter) blob(t *schema.AvroType, v gjson.Result) error {
	logical := t.Logical
	if w.inDefault {
		logical = ""
	}
	b, err := logicalBytesOf(t, logical, v)
	switch {
	case err != nil:
		return err
	case t.Kind == atype.Bytes:
		w.long(int64(len(b)))
	case len(b) != t.Size:
		return fmt.Errorf("expected %d bytes, and found %d", t.Size, len(b))
	}
	w.datum = append(w.datum, b...)
	return nil
}

func (w *avroWriter) long(n int64) { w.datum = binary.AppendVarint(w.datum, n) }

func (w *avroWriter) string(text string) {
	w.long(int64(len(text)))
	w.datum = append(w.datum, text...)
}
