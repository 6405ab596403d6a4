//go:build integration

package sql_test

import (
	"fmt"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func prefixIndex(r *rig) {
	r.create("k VARCHAR(20), n INTEGER, UNIQUE (k(3))", "k", "n")
	r.spec.Key = []string{"k"}
	r.write(events(`{"k":"abc-1","n":1}`, `{"k":"abc-1","n":2}`))
	r.ends(events(`{"k":"abc-2","n":3}`), v1.Outcome_REJECTED, "k up to length 3")
	r.expect("SELECT k, n FROM t", "abc-1|2")
}

// fewNumbers has an AUTO_INCREMENT that ends at 127.
func fewNumbers(r *rig) {
	r.Do(r.t, "CREATE TABLE t (seq TINYINT AUTO_INCREMENT PRIMARY KEY, k VARCHAR(20) UNIQUE, n INTEGER)")
	r.spec.Columns, r.spec.Key = map[string]string{"k": "value.k", "n": "value.n"}, []string{"k"}
	var values []string
	for n := range 600 {
		values = append(values, fmt.Sprintf(`{"k":"k%d","n":%d}`, n/2%3, n))
	}
	r.write(events(values...))
	r.expect("SELECT seq, k, n FROM t ORDER BY seq", "1|k0|595", "2|k1|597", "3|k2|599")

	r.Do(r.t, "INSERT INTO t VALUES (127, 'last', 0)")
	r.ends(events(`{"k":"new","n":1}`), v1.Outcome_UNAVAILABLE, "seq")
	r.write(events(`{"k":"k0","n":2}`))
	r.spec.Key = nil
	r.ends(events(`{"k":"new","n":3}`), v1.Outcome_UNAVAILABLE, "seq")
	r.expect("SELECT seq, k, n FROM t WHERE seq IN (1, 127) ORDER BY seq", "1|k0|2", "127|last|0")
}

// keyTypes shows that the check of the key, which assigns it to itself, leaves it as it is.
func keyTypes(r *rig) {
	for i, c := range []struct{ column, value, shown string }{
		{"DECIMAL(30,10)", `12345678901234567890.0000000001`, "12345678901234567890.0000000001"},
		{"BIGINT UNSIGNED", `18446744073709551615`, "18446744073709551615"},
		{"ENUM('2','1')", `"1"`, "1"},
		{"DATETIME(6)", `"2024-01-31T17:30:00.000001Z"`, "2024-01-31 17:30:00.000001"},
		{"VARCHAR(9) CHARACTER SET latin1", `"é"`, "é"},
	} {
		r.spec.Table, r.spec.Key, r.spec.Columns = fmt.Sprint("t", i), []string{"k"}, map[string]string{"k": "value.k", "n": "value.n"}
		r.Do(r.t, "CREATE TABLE "+r.spec.Table+" (seq SERIAL, k "+c.column+" NOT NULL UNIQUE, n INTEGER)")
		r.write(events(`{"n":1,"k":`+c.value+`}`, `{"n":2,"k":`+c.value+`}`))
		r.expect("SELECT seq, k, n FROM "+r.spec.Table, "1|"+c.shown+"|2")
	}
}

func narrowCharset(r *rig) {
	r.create("k VARCHAR(9) CHARACTER SET latin1 UNIQUE, note VARCHAR(9) CHARACTER SET utf8mb3", "k", "note")
	r.spec.Key = []string{"k"}
	r.write(events(`{"k":"é","note":"日本"}`))
	r.ends(events(`{"k":"日本"}`), v1.Outcome_REJECTED, `column "k"`)
	r.ends(events(`{"k":"é","note":"🙂"}`), v1.Outcome_REJECTED, "note")
	r.expect("SELECT k, note FROM t", "é|日本")
}

// oddErrorCodes has types that refuse a value with the code of an outage.
func oddErrorCodes(r *rig) {
	r.Do(r.t, "CREATE EXTENSION hstore")
	r.create("n INTEGER, tags HSTORE, query TSQUERY", "n", "tags", "query")
	for column, value := range map[string]string{"tags": `{"n":1,"tags":"colour: red"}`, "query": `{"n":1,"query":"two words"}`} {
		r.ends(events(value), v1.Outcome_REJECTED, fmt.Sprintf("column %q", column))
		r.ends(events(`{"n":0}`, value, `{"n":2}`), v1.Outcome_REJECTED, fmt.Sprintf("column %q", column))
	}
	r.expect("SELECT count(*) FROM t", "0")
}
