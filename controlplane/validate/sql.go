package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/resource"
)

func (p place) sqlAction(action *v1.SqlAction) (f Faults) {
	kind := f.dsn(resource.Template(strings.TrimSpace(action.GetDsn())), action.GetTls() != nil)
	f = append(f, tlsSettings(action.GetTls()).Under("tls")...)
	f.check("table", database.CheckTable(action.GetTable()))
	between(&f, "maxConnections", action.MaxConnections, 1, 100) //nolint:protogetter // Unset differs from 0.
	if action.GetCreateTable() && kind != database.SQLite && kind != "" {
		f.Add("createTable", "is for sqlite: only, where columns need no types: create the table in the database, and leave this out")
	}
	if table := action.GetPositionTable(); table != "" {
		f.check("positionTable", database.CheckTable(table))
		if !p.alone || action.GetAtLeastOnce() {
			f.Add("positionTable", "has no effect in a flow, in an error handler or with atLeastOnce: leave it out")
		}
	}
	if p.mapping(&f, "columns", action.GetColumns()); len(action.GetColumns()) <= maxMapping {
		f.sqlColumns(action)
	}
	return f
}

func (f *Faults) sqlColumns(action *v1.SqlAction) {
	written := map[string]bool{}
	column := func(field, name string) {
		if f.check(field, database.CheckName(name)); written[strings.ToLower(name)] {
			f.Add(field, "names a column that is written already")
		}
		written[strings.ToLower(name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(action.GetColumns())) {
		column(fmt.Sprintf("columns[%.100q]", name), name)
	}
	if name := action.GetMessageColumn(); name != "" {
		column("messageColumn", name)
	}
	if len(written) == 0 {
		f.Add("columns", "is required, unless messageColumn is set: give an expression for each column, such as {amount: value.amount}")
	}
	for i, name := range action.GetKey() {
		if !written[strings.ToLower(name)] {
			f.Add(fmt.Sprintf("key[%d]", i), "%.100q is not among the columns, or is in the key twice", name)
			break
		}
		delete(written, strings.ToLower(name))
	}
	if f.enum("onConflict", action.GetOnConflict()); action.GetOnConflict() == v1.SqlAction_IGNORE && len(action.GetKey()) == 0 {
		f.Add("onConflict", "needs key: name the columns of a unique index")
	}
	f.enum("onAbsent", action.GetOnAbsent())
	if action.GetOnAbsent() == v1.SqlAction_KEEP && (len(action.GetKey()) == 0 || action.GetOnConflict() == v1.SqlAction_IGNORE) {
		f.Add("onAbsent", "is for an upsert that updates: give a key, and leave onConflict out")
	}
}

// dsn returns the kind of database, or "" where only a worker can tell. No fault quotes the text.
func (f *Faults) dsn(template resource.Template, withTLS bool) database.Kind {
	switch {
	case template == "":
		f.Add("dsn", "is required, such as postgres://user:${secret.ID}@host/database")
	case len(template) > maxTemplate:
		f.Add("dsn", "has more than %d bytes", maxTemplate)
	case template.Check() != nil:
		f.Add("dsn", "%v: a message cannot choose the database", template.Check())
	case !strings.HasPrefix(string(template), "${"):
		// Digits fit wherever a secret may stand, even as the port.
		const digits = "54321"
		secrets := map[string]string{}
		for _, id := range template.Secrets() {
			secrets[id] = digits
		}
		dsn, err := database.Parse(template.ExpandURL(secrets), withTLS)
		if f.check("dsn", err); err != nil {
			return ""
		}
		for id := range secrets {
			secrets[id] = "1"
		}
		// A password that does not change with the secrets holds none.
		if other, _ := database.Parse(template.ExpandURL(secrets), withTLS); dsn.Password != "" && dsn.Password == other.Password {
			f.Add("dsn", "its password "+literalCredential)
		}
		return dsn.Kind
	}
	return ""
}
