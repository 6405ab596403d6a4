package textfile_test

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-io/millrace/internal/textfile"
)

func FuzzMarkedTextReadsBackAndOtherBytesPass(f *testing.F) {
	for _, seed := range []string{"", "a", "é😀\r\n", "caf\xe9", "\xff", "\xef\xbb", "\xfe\xed\xfe\xed"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		marked := false
		for _, e := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
			saved, err := e.NewEncoder().Bytes(content)
			if got := textfile.Decode(saved); utf8.Valid(content) && (err != nil || !bytes.Equal(got, content)) {
				t.Errorf("%q in %v reads back as %q, %v", content, e, got, err)
			}
		}
		for _, mark := range []string{"\ufeff", "\xff\xfe", "\xfe\xff"} {
			marked = marked || strings.HasPrefix(string(content), mark)
		}
		if got := textfile.Decode(content); !marked && !bytes.Equal(got, content) {
			t.Errorf("%q became %q", content, got)
		}
	})
}
