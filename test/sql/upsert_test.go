package sql_test

import (
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
)

func keepAbsent(r *rig) {
	r.create("k VARCHAR(20) UNIQUE, name VARCHAR(20) NOT NULL, n INTEGER, state VARCHAR(20) DEFAULT 'new'", "k", "name", "n", "state")
	r.spec.Key, r.spec.OnAbsent = []string{"k"}, v1.SqlAction_KEEP
	const all = "SELECT k, name, n, state FROM t ORDER BY k"
	r.write(events(`{"k":"a","name":"A","n":1,"state":"x"}`, `{"k":"b","name":"B"}`, `{"k":"a","name":"A2"}`, `{"k":"b","n":2}`, `{"k":"b"}`))
	r.expect(all, "a|A2|1|x", "b|B|2|new")
	r.write(events(`{"k":"a","name":"A3","state":null}`, `{"k":"b","name":"B","n":3}`, `{"k":"a","n":4}`))
	r.expect(all, "a|A3|4|NULL", "b|B|3|new")
	r.ends(events(`{"k":"c","n":5}`), v1.Outcome_REJECTED, `column "name": is NOT NULL`)
}

// otherKeys clashes with a row on a second unique index.
func otherKeys(r *rig) {
	r.create("mail VARCHAR(20) UNIQUE, k VARCHAR(20) UNIQUE, n INTEGER", "k", "mail", "n")
	r.spec.Key = []string{"k"}
	r.write(events(`{"k":"a","mail":"a@x","n":1}`, `{"k":"b","mail":"b@x","n":2}`))
	for _, onConflict := range []v1.SqlAction_OnConflict{v1.SqlAction_IGNORE, v1.SqlAction_UPDATE} {
		r.spec.OnConflict = onConflict
		r.ends(events(`{"k":"c","mail":"a@x","n":3}`), v1.Outcome_REJECTED, "mail")
	}
	r.ends(events(`{"k":"b","mail":"a@x","n":4}`), v1.Outcome_REJECTED, "mail")
	r.write(events(`{"k":"a","mail":"new@x","n":5}`, `{"k":"c","mail":"a@x","n":6}`))
	r.expect("SELECT k, mail, n FROM t ORDER BY k", "a|new@x|5", "b|b@x|2", "c|a@x|6")
}

// ownNumbers writes to the column that the database numbers by itself.
func ownNumbers(r *rig) {
	r.create("k VARCHAR(20) UNIQUE, n INTEGER", "seq", "k", "n")
	r.spec.Key = []string{"seq"}
	r.write(events(`{"seq":0,"k":"zero","n":1}`, `{"seq":70,"k":"a","n":1}`))
	r.write(events(`{"seq":0,"k":"zero","n":2}`))
	r.spec.Key = []string{"k"}
	r.write(events(`{"k":"a","n":3}`, `{"seq":0,"k":"zero","n":4}`))
	r.expect("SELECT seq, k, n FROM t ORDER BY seq", "0|zero|4", "70|a|3")
	if r.Kind == database.Postgres {
		r.ends(events(`{"seq":71,"k":"a"}`), v1.Outcome_REJECTED, "an identity column cannot be updated")
	}
}

func partialIndex(r *rig) {
	r.create("k VARCHAR(20), n INTEGER, closed INTEGER", "k", "n", "closed")
	r.Do(r.t, "CREATE UNIQUE INDEX still_open ON t (k) WHERE closed IS NULL", "INSERT INTO t (k, n, closed) VALUES ('a', 0, 1)")
	r.spec.Key = []string{"k"}
	r.write(events(`{"k":"a","n":1}`, `{"k":"a","n":2,"closed":1}`, `{"k":"a","n":3}`))
	r.expect("SELECT n, closed FROM t ORDER BY seq", "0|1", "3|NULL", "2|1")
	r.setup.Output, r.spec.OnConflict = true, v1.SqlAction_IGNORE
	if got := string(r.write(events(`{"k":"a","n":4}`)).Output); got != `{"id":2}` {
		r.t.Errorf("a repeat gives %s, want the id of the open row", got)
	}
	r.Do(r.t, "CREATE UNIQUE INDEX large ON t (k) WHERE n > 100")
	r.ends(events(`{"k":"a"}`), v1.Outcome_UNAVAILABLE, "several partial unique indexes")
}
