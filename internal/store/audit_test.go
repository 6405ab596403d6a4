package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestEachAuditLogIsTrimmedByItself(t *testing.T) {
	r := start(t)
	for env, c := range map[string]struct {
		count, size int
		gap         time.Duration
	}{"a": {7, 0, time.Second}, "a-large": {4, 400, time.Second}, "old": {4, 0, 40 * time.Minute}, "": {3, 0, time.Second}} {
		for i := range c.count {
			entry := &v1.AuditEntry{Time: timestamppb.New(time.Now().Add(-time.Duration(i) * c.gap)), Method: fmt.Sprint(i), Caller: strings.Repeat("x", c.size)}
			if err := r.Audit(t.Context(), env, entry); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := r.TrimAudit(t.Context(), AuditBounds{Entries: 5, Bytes: 1000, Age: time.Hour}); err != nil {
		t.Fatal(err)
	}
	for env, want := range map[string]string{"a": "01234", "a-large": "01", "old": "01", "": "012"} {
		got := ""
		for after, more := "", true; more; more = after != "" {
			entries, next, err := r.ReadAudit(t.Context(), AuditQuery{Env: env, After: after, Limit: 2})
			if after = next; err != nil {
				t.Fatal(err)
			}
			for _, entry := range entries {
				got += entry.GetMethod()
			}
		}
		if got != want {
			t.Errorf("log %q holds %s, want %s", env, got, want)
		}
	}
}
