//go:build integration

package sql_test

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/action"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// TestFailOver has one address lead to a primary and then to its streaming standby, which is behind.
func TestFailOver(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	r, address := newRig(t, primary), testenv.StartProxy(t, primary.Addr)
	r.spec.Dsn = strings.Replace(r.DSN, primary.Addr, address.Addr, 1)
	l, server := r.standalone()
	r.create("n INTEGER", "n")
	standby := primary.StartStandby(t)
	onPrimary, onStandby := r.Database, standby.Open(t, r.Database)
	l.define()
	l.produce(100)
	r.Database = onStandby
	l.waitRows(100)
	onStandby.Do(t, "ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
	r.waitFor("SELECT count(*) FROM pg_stat_wal_receiver", "0")

	// The connections to the standby stay open when the address leads to the primary again.
	r.Database = onPrimary
	address.Refuse()
	address.Redirect(standby.Addr)
	address.Restore(t)
	testenv.ExpectResult(t, server.CLI(t, "test", "subscription", "s"), 7, "read-only")
	l.produce(100)
	l.client.WaitStatus(t, "s", "blocked by the standby", func(s *v1.SubscriptionStatus) bool {
		return s.GetState() == v1.SubscriptionStatus_BLOCKED && strings.Contains(s.GetReason(), "read-only")
	})
	address.Redirect(primary.Addr)
	l.expectOnce()

	primary.Crash(t)
	r.Database = onStandby
	r.expect("SELECT pg_promote(), count(*) FROM t", "true|100")
	address.Redirect(standby.Addr)
	l.produce(100)
	l.waitRows(300)
	l.expectOnce()
	l.waitNotice("25 messages of partition 0 are read again")
}

// TestReplica has a server of its own, since it makes all of that read-only.
func TestReplica(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.StartMariaDB(t))
	r.create("n INTEGER", "n")
	a := r.open()
	if result := a.Run(t.Context(), events(`{"n":1}`)); result.Err != nil {
		t.Fatal(result.Err)
	}
	r.Do(t, "SET GLOBAL read_only = ON")
	for range 2 {
		if result := a.Run(t.Context(), events(`{"n":2}`)); result.Kind != v1.Outcome_UNAVAILABLE {
			t.Errorf("a write ends %v with %v", result.Kind, result.Err)
		}
	}
	r.waitFor("SELECT count(*) FROM "+r.sessions(), "0")
	if _, err := a.(action.Checker).Check(t.Context()); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("the check gives %v", err)
	}
}
