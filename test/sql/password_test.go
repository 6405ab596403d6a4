//go:build integration

package sql_test

import (
	"strings"

	"github.com/millrace-io/millrace/dataplane/action/actiontest"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// refusedPassword shows that the server is not asked again: it would take the password by then.
func refusedPassword(r *rig) {
	r.create("n INTEGER", "n")
	user, identified := r.Name+"_late", r.pick(" PASSWORD '", " IDENTIFIED BY '", "")
	r.Do(r.t, "CREATE USER "+user+identified+"other'", "GRANT ALL ON t TO "+user)
	r.spec.Dsn = strings.Replace(r.DSN, r.Name, user, 1)
	one := events(`{"n":1}`)
	r.ends(one, v1.Outcome_UNAVAILABLE, r.pick("password authentication failed", "Access denied", ""))
	r.Do(r.t, "ALTER USER "+user+identified+actiontest.Secret+"'")
	r.ends(one, v1.Outcome_UNAVAILABLE, "is not tried again before")
	r.Do(r.t, "ALTER USER "+user+identified+"changed'")
	r.setup.Secrets["token"] = "changed"
	r.write(one)
}
