package sqlaction

import (
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestAServerThatHasRunOutIsNoFaultOfTheRow(t *testing.T) {
	outOfRange := [5]byte([]byte("22003"))
	for name, c := range map[string]struct{ got, want v1.Outcome_Value }{
		"no more ids":          {mySQL{}.classify(&mysql.MySQLError{Number: 167, SQLState: outOfRange}), v1.Outcome_UNAVAILABLE},
		"a number too large":   {mySQL{}.classify(&mysql.MySQLError{Number: 1264, SQLState: outOfRange}), v1.Outcome_REJECTED},
		"no more transactions": {postgres{}.classify(&pgconn.PgError{Code: "54000", Routine: "GetNewTransactionId"}), v1.Outcome_UNAVAILABLE},
		"a row too large":      {postgres{}.classify(&pgconn.PgError{Code: "54000", Routine: "RelationGetBufferForTuple"}), v1.Outcome_REJECTED},
	} {
		if c.got != c.want {
			t.Errorf("%s: %v, want %v", name, c.got, c.want)
		}
	}
}
