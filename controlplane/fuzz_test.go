package controlplane

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func FuzzPagesGiveEachNameOnce(f *testing.F) {
	f.Add("b,a,c,é,\xff", uint8(1), "Yg")
	f.Add("a", uint8(0), "not base64")
	f.Fuzz(func(t *testing.T, list string, size uint8, anyToken string) {
		names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		want := slices.Compact(slices.Sorted(slices.Values(names)))
		next := func(token string) ([]string, string, error) {
			return page(&v1.ListSecretsRequest{PageSize: int32(size), PageToken: token}, slices.Values(want), func(string) bool { return true })
		}
		var got []string
		for token, first := "", true; first || token != ""; first = false {
			found, after, err := next(token)
			if got, token = append(got, found...), after; err != nil || len(got) > len(want) {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("the pages hold %q, want %q", got, want)
		}
		if found, _, _ := next(anyToken); size > 0 && len(found) > int(size) {
			t.Errorf("a page of %d holds %q", size, found)
		}
	})
}

func FuzzATraceCursorReadsBack(f *testing.F) {
	for _, seed := range []string{"1 uid", "1 uid a:7 b:0", "1 other a:1", "2 uid", "1 uid a:-1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		c, err := parseTraceCursor(base64.RawURLEncoding.EncodeToString(content), "uid")
		if err != nil {
			return
		}
		if again, err := parseTraceCursor(c.String(), "uid"); err != nil || !slices.Equal(again.places, c.places) {
			t.Errorf("%q does not read back: %v", content, err)
		}
		if _, err := parseTraceCursor(c.String(), "other"); err == nil {
			t.Errorf("another environment takes %q", content)
		}
		if c.advance([]tracePlace{{"present", 9}}); c.after("present") != 9 || len(c.places) > 1+maxAbsentWorkers {
			t.Errorf("%q advances to %v", content, c.places)
		}
	})
}
