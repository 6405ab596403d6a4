package controlplane

import (
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/resource"
)

// refuseSQLite is for a cluster. A DSN that a secret or a variable holds is refused by the worker.
func (e *edit) refuseSQLite() {
	for _, name := range e.named {
		for path, action := range resource.ActionsOf(e.actor(name)) {
			if writesSQLite(action) {
				e.faults.Add(e.paths[name]+"."+path+".sql.dsn", "%v", database.ErrNoFiles)
			}
		}
	}
}

func sqliteUsers[M proto.Message](definitions map[string]M) (names []string) {
	for name, definition := range definitions {
		for _, action := range resource.ActionsOf(definition) {
			if writesSQLite(action) {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

func writesSQLite(action *v1.Action) bool {
	dsn, err := database.Parse(action.GetSql().GetDsn(), false)
	return err == nil && dsn.Kind == database.SQLite
}
