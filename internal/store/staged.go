package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	"github.com/millrace-io/millrace/internal/wait"
)

// A change that is too large for one transaction takes three steps:
//
//  1. Its parts are staged, where no mirror looks. If the writer dies here, Sweep removes them.
//  2. One transaction decides it, by writing applyingKey under the guard that every change has.
//  3. Each part is copied into place, and then applyingKey is deleted. If the writer dies here, any process goes on.
//
// While applyingKey exists, mirrors show the definitions from before it. None of these
// keys is leased, so a copy of etcd at any revision holds the change whole or not at all.
const (
	stagedPrefix = "/millrace/staged/" // + id/index
	applyingKey  = livePrefix + "applying"

	// takeOverAfter is how long others leave the copying to the writer.
	takeOverAfter = 500 * time.Millisecond
	// SweepEvery is a period in which a live writer surely stages one more part, or gives up.
	SweepEvery = callTimeout
)

func stagedKey(id string, index int) string { return fmt.Sprintf("%s%s/%05d", stagedPrefix, id, index) }

// opSize leaves room for the framing.
func opSize(op clientv3.Op) int {
	return len(op.KeyBytes()) + len(op.ValueBytes()) + len(op.RangeBytes()) + 24
}

// partsOf cuts ops into runs that each fit a transaction.
func partsOf(ops []clientv3.Op) (parts [][]clientv3.Op) {
	start, size := 0, 0
	for i, op := range ops {
		size += opSize(op)
		if i-start == maxPartOps || size > maxPartBytes {
			parts, start, size = append(parts, ops[start:i]), i, opSize(op)
		}
	}
	return append(parts, ops[start:])
}

func nested(first clientv3.Op, ops []clientv3.Op) []clientv3.Op {
	all := []clientv3.Op{first}
	for chunk := range slices.Chunk(ops, opsPerNestedTxn) {
		all = append(all, clientv3.OpTxn(nil, chunk, nil))
	}
	return all
}

// write applies ops and the installation's record as one, if that record is still at revision.
func (s *Store) write(ctx context.Context, revision int64, installation clientv3.Op, ops []clientv3.Op) error {
	unchanged, parts := modifiedAt(installationKey, revision), partsOf(ops)
	if len(parts) == 1 {
		return s.guarded(ctx, "writing definitions", []clientv3.Cmp{unchanged}, nested(installation, ops)...)
	}
	id, err := s.stage(ctx, unchanged, parts)
	if err == nil {
		err = s.decide(ctx, id, unchanged, installation)
	}
	if err != nil {
		return err
	}
	return s.finish(context.WithoutCancel(ctx), id)
}

func (s *Store) guarded(ctx context.Context, doing string, guards []clientv3.Cmp, ops ...clientv3.Op) error {
	resp, err := s.txn(ctx, doing, guards, ops)
	if err == nil && !resp.Succeeded {
		return ErrConflict
	}
	return err
}

// unswept holds while all that has been staged under id is there: a sweep takes the parts together, and the first is never written again.
func unswept(id string) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(stagedKey(id, 0)), ">", 0)
}

func (s *Store) stage(ctx context.Context, unchanged clientv3.Cmp, parts [][]clientv3.Op) (id string, err error) {
	id = rand.Text()
	for i, ops := range parts {
		part := new(storev1.StagedPart)
		for _, op := range ops {
			part.Writes = append(part.Writes, &storev1.StagedPart_Write{Key: string(op.KeyBytes()), Value: op.ValueBytes(), RangeEnd: string(op.RangeBytes())})
		}
		record := &storev1.Record{Kind: &storev1.Record_StagedPart{StagedPart: part}}
		if err := s.guarded(ctx, "staging definitions", []clientv3.Cmp{unchanged}, put(stagedKey(id, i), record)); err != nil {
			return "", err
		}
	}
	return id, nil
}

func (s *Store) decide(ctx context.Context, id string, unchanged clientv3.Cmp, installation clientv3.Op) error {
	// The mark comes first, so that a mirror holds on to what it has before it sees the new revision.
	return s.guarded(ctx, "writing definitions", []clientv3.Cmp{unchanged, unswept(id)},
		put(applyingKey, &storev1.Record{Kind: &storev1.Record_Applying{Applying: id}}), installation)
}

// finish copies a decided change into place. Any number of processes may do so at once.
func (s *Store) finish(ctx context.Context, id string) error {
	for {
		if more, err := s.copyPart(ctx, id); err != nil {
			return err
		} else if !more {
			break
		}
	}
	mark := put(applyingKey, &storev1.Record{Kind: &storev1.Record_Applying{Applying: id}})
	_, err := s.txn(ctx, "finishing a change",
		[]clientv3.Cmp{clientv3.Compare(clientv3.Value(applyingKey), "=", string(mark.ValueBytes()))}, []clientv3.Op{clientv3.OpDelete(applyingKey)})
	return err
}

// listWhole lists the live state at a moment when no change is half in place.
func (s *Store) listWhole(ctx context.Context) (*clientv3.GetResponse, error) {
	for {
		list, err := s.get(ctx, "listing", livePrefix, clientv3.WithPrefix())
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(list.Kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == applyingKey })
		if i < 0 {
			return list, nil
		}
		record, err := decode(list.Kvs[i])
		if err == nil {
			err = s.finish(ctx, record.GetApplying())
		}
		if err != nil {
			return nil, err
		}
	}
}

// copyPart applies the first part that is left, and reports whether there was one.
func (s *Store) copyPart(ctx context.Context, id string) (bool, error) {
	resp, err := s.get(ctx, "reading a staged change", stagedPrefix+id+"/", clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err != nil || len(resp.Kvs) == 0 {
		return false, err
	}
	record, err := decode(resp.Kvs[0])
	if err != nil {
		return false, err
	}
	var ops []clientv3.Op
	for _, w := range record.GetStagedPart().GetWrites() {
		if len(w.GetValue()) > 0 {
			ops = append(ops, clientv3.OpPut(w.GetKey(), string(w.GetValue())))
		} else {
			ops = append(ops, clientv3.OpDelete(w.GetKey(), clientv3.WithRange(w.GetRangeEnd())))
		}
	}
	// The part goes as it is applied, so it is applied once, and never on top of a later change.
	key := string(resp.Kvs[0].Key)
	_, err = s.txn(ctx, "applying a staged change", []clientv3.Cmp{createdAt(key, resp.Kvs[0].CreateRevision)}, nested(clientv3.OpDelete(key), ops))
	return true, err
}

// Sweep removes the staged parts of changes that were never decided, until ctx ends. A change is
// given up once it has not grown for a period; should its writer live after all, that starts over.
func (s *Store) Sweep(ctx context.Context, period time.Duration) {
	for before := int64(0); wait.For(ctx, period); {
		resp, err := s.get(ctx, "listing staged changes", stagedPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			continue
		}
		grown := map[string]int64{}
		for _, kv := range resp.Kvs {
			stage, _ := path.Split(string(kv.Key))
			grown[stage] = max(grown[stage], kv.ModRevision)
		}
		for stage, revision := range grown {
			if revision <= before {
				// What this misses, the next round finds.
				_, _ = s.txn(ctx, "sweeping", []clientv3.Cmp{absent(applyingKey)}, []clientv3.Op{clientv3.OpDelete(stage, clientv3.WithPrefix())})
			}
		}
		before = resp.Header.Revision
	}
}

// takeOver finishes each change whose writer seems to have gone, until ctx ends. Workers do this too:
// they must not stay on old definitions, unable to claim, for want of a control plane.
func (m *Mirror) takeOver(ctx context.Context) {
	for seen := ""; wait.For(ctx, takeOverAfter); {
		m.mu.Lock()
		id := m.applying
		m.mu.Unlock()
		if id != "" && id == seen {
			if err := m.store.finish(ctx, id); err != nil && ctx.Err() == nil {
				m.log.Warn("could not finish another process's change; trying again", "cause", err)
			}
		}
		seen = id
	}
}
