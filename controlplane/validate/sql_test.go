package validate_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/millrace-io/millrace/controlplane/validate"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestSQLAction(t *testing.T) {
	for change, want := range map[string]string{
		`"dsn":"postgresql://u:${secret.p}@[::1]:${secret.port}/d?sslmode=require"`: "",
		`"dsn":"mariadb://u@db/d"`:                        "",
		`"dsn":"${secret.dsn}"`:                           "",
		`"table":"sales.Order Lines","key":["N"]`:         "",
		`"dsn":"postgres://u:hunter2@db/d"`:               "its password is a credential written out",
		`"dsn":"postgres://u@db/d?password=hunter2"`:      `cannot have the parameter "password"`,
		`"dsn":"postgres://u@db/d?passfile=x"`:            "cannot have the parameter",
		`"dsn":"postgres://u@db/d?host=/tmp"`:             "cannot have the parameter",
		`"dsn":"mysql://u@db/d?allowAllFiles=true"`:       "cannot have the parameter",
		`"dsn":"postgres:///d"`:                           "no socket",
		`"dsn":"postgres://db/d"`:                         "is not of the form",
		`"dsn":"postgres://u%00options@db/d"`:             "is not of the form",
		`"dsn":"mysql://u:hunter2@tcp(db:3306)/d"`:        "is not of the form",
		`"dsn":"host=db password=hunter2"`:                "must start with",
		`"dsn":"postgres://u@${value.host}/d"`:            "a message cannot choose",
		`"dsn":"mysql://u@db/d?sslmode=disable","tls":{}`: "leave one of them out",
		`"dsn":"sqlite:../prod/records.db"`:               "no folder",
		`"dsn":"sqlite:/tmp/records.db"`:                  "no folder",
		`"dsn":"sqlite::memory:"`:                         "no folder",
		`"dsn":"sqlite:records.db?_pragma=x"`:             "no parameter",
		`"dsn":"sqlite:records.db-wal"`:                   "must be like",
		`"dsn":"mysql://u@db/d","createTable":true`:       "createTable is for sqlite:",
		`"table":"${value.table}"`:                        "table must be a fixed name",
		`"table":"sales."`:                                "table is required",
		`"columns":{"m":"amount"}`:                        "value.amount",
		`"messageColumn":"N"`:                             "written already",
		`"key":["m"]`:                                     "key[0]",
		`"onConflict":"IGNORE"`:                           "needs key",
		`"atLeastOnce":true,"positionTable":"marks"`:      "has no effect",
		`"maxConnections":0`:                              "below the minimum of 1",
	} {
		spec, changed := &v1.SqlAction{Dsn: "sqlite:records.db", Table: "t", Columns: map[string]string{"n": "value.n"}}, new(v1.SqlAction)
		if err := protojson.Unmarshal([]byte("{"+change+"}"), changed); err != nil {
			t.Fatal(err)
		}
		proto.Merge(spec, changed)
		faults := validate.Subscription(&v1.Subscription{
			Name: "environments/dev/subscriptions/s", Connection: "main", Topic: "in", Action: &v1.Action{Kind: &v1.Action_Sql{Sql: spec}},
		})
		if text := fmt.Sprint(faults); len(faults) != min(len(want), 1) || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s gives %s, want %q", change, text, want)
		}
	}
}
