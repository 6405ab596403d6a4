package store

import (
	"context"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// traceLevelsPrefix stands apart from the definitions, so that no revision holds a level and no change of one restarts a group.
const traceLevelsPrefix = livePrefix + "traceLevels/" // + the uid of an environment or a subscription

// SetTraceLevels writes the levels of uid with their audit entry, and drops those of what has been deleted.
// It goes under the guard of the definitions, so that Sync waits for it, and returns ErrConflict as Commit does.
func (s *Store) SetTraceLevels(ctx context.Context, base Snapshot, env, uid string, levels *v1.CategoryLevels, entry *v1.AuditEntry) error {
	write := clientv3.OpDelete(traceLevelsPrefix + uid)
	if proto.Size(levels) > 0 {
		write = put(traceLevelsPrefix+uid, &storev1.Record{Kind: &storev1.Record_TraceLevels{TraceLevels: levels}})
	}
	ops, orphans := []clientv3.Op{write, putAudit(env, entry)}, maps.Clone(base.TraceLevels)
	for _, e := range base.Environments {
		delete(orphans, e.GetUid())
	}
	for _, sub := range base.Subscriptions {
		delete(orphans, sub.GetUid())
	}
	for orphan := range orphans {
		ops = append(ops, clientv3.OpDelete(traceLevelsPrefix+orphan))
	}
	return s.write(ctx, base.revision, putInstallation(base.sealingKeyID), ops)
}
