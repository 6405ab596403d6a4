package format

import (
	"encoding/base64"
	"fmt"
)

// output is the JSON that a value is decoded into.
type output struct {
	json []byte
	// limit stops a few bytes from standing for gigabytes, as in an Avro array of a trillion nulls.
	limit         int
	depth, values int
	// hasNotes says that note was called. notes is nil unless the types are being recorded.
	hasNotes bool
	notes    *notes
}

func newOutput(value []byte) output {
	return output{json: make([]byte, 0, 2*len(value)+16), limit: min(256<<10+256*len(value), 4*maxSize)}
}

// count is called for each value.
func (o *output) count() error {
	o.values++
	if o.values > maxValues {
		return errTooMany
	}
	if len(o.json) > o.limit {
		return fmt.Errorf("it stands for more than %d bytes of JSON", o.limit)
	}
	return nil
}

func (o *output) open(bracket byte) error {
	o.depth++
	if o.depth > maxNesting {
		return errTooDeep
	}
	o.json = append(o.json, bracket)
	if o.notes != nil {
		o.notes.open(bracket == '[')
	}
	return nil
}

func (o *output) close(bracket byte) {
	o.depth--
	o.json = append(o.json, bracket)
	if o.notes != nil {
		o.notes.close()
	}
}

// next comes before each element of an array.
func (o *output) next() {
	if last := o.json[len(o.json)-1]; last != '[' && last != '{' {
		o.json = append(o.json, ',')
	}
	if o.notes != nil {
		o.notes.innermost().index++
	}
}

// key comes before each member of an object.
func (o *output) key(name string) {
	o.next()
	o.json = append(AppendString(o.json, name), ':')
	if o.notes != nil {
		o.notes.innermost().name = name
	}
}

func (o *output) text(text string) { o.json = AppendString(o.json, text) }
func (o *output) raw(json string)  { o.json = append(o.json, json...) }
func (o *output) binary(b []byte) {
	o.json = append(base64.StdEncoding.AppendEncode(append(o.json, '"'), b), '"')
}
