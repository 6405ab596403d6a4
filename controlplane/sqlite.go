package controlplane

import (
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/resource"
)

// refuseSQLite is for a cluster. A DSN that a secret or a variable holds is refused by the worker.
func (e *edit) refuseSQLite() {
	for _, name := range e.named {
		for path, action := range resource.ActionsOf(e.actor(name)) {
			if dsn, err := database.Parse(action.GetSql().GetDsn(), false); err == nil && dsn.Kind == database.SQLite {
				e.faults.Add(e.paths[name]+"."+path+".sql.dsn", "%v", database.ErrNoFiles)
			}
		}
	}
}
