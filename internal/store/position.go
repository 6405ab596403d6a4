package store

import (
	"context"
	"maps"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

const (
	maxTxnOps         = 120
	maxPositionsBytes = 512 << 10
)

// Positions are etcd's copy of how far a subscription is in its topic.
type Positions struct {
	// Start is nil until the subscription's first start.
	Start       *storev1.Start
	ByPartition map[int32]*storev1.Position
	// Reset is nil until the first.
	Reset *storev1.Reset
}

// Positions are kept by topic name: pointing a subscription at another topic is a first start there.
func (r Ref) positions() string { return positionsPrefix + r.uid + "/" + r.topic + "/" }

func (r Ref) positionKey(partition int32) string { return r.positions() + strconv.Itoa(int(partition)) }

// Positions reads the start, the last reset, and the copies of the given partitions.
func (s *Store) Positions(ctx context.Context, ref Ref, partitions []int32) (Positions, error) {
	positions := Positions{ByPartition: map[int32]*storev1.Position{}}
	ops := []clientv3.Op{clientv3.OpGet(ref.positions() + "start"), clientv3.OpGet(ref.resetKey())}
	byKey := map[string]int32{}
	for _, partition := range partitions {
		byKey[ref.positionKey(partition)] = partition
		ops = append(ops, clientv3.OpGet(ref.positionKey(partition)))
	}
	for chunk := range slices.Chunk(ops, maxTxnOps) {
		resp, err := s.txn(ctx, "reading positions", nil, chunk)
		if err != nil {
			return Positions{}, err
		}
		for _, r := range resp.Responses {
			for _, kv := range r.GetResponseRange().GetKvs() {
				record, err := decode(kv)
				if err != nil {
					return Positions{}, err
				}
				if partition, ok := byKey[string(kv.Key)]; ok {
					positions.ByPartition[partition] = record.GetPosition()
				} else if reset := record.GetLastReset(); reset != nil {
					positions.Reset = reset
				} else {
					positions.Start = record.GetStart()
				}
			}
		}
	}
	return positions, nil
}

// Begin records the first start, unless one is recorded or the subscription is gone.
func (s *Store) Begin(ctx context.Context, ref Ref, start *storev1.Start) error {
	key := ref.positions() + "start"
	_, err := s.txn(ctx, "recording the start",
		[]clientv3.Cmp{absent(key), ref.exists()},
		[]clientv3.Op{put(key, &storev1.Record{Kind: &storev1.Record_Start{Start: start}})})
	return err
}

// SavePositions writes copies under a claim. It fails with ErrNotOwner once the claim or the subscription is gone.
func (s *Store) SavePositions(ctx context.Context, claim Claim, ref Ref, positions map[int32]*storev1.Position) error {
	var ops []clientv3.Op
	size := 0
	for i, partition := range slices.Sorted(maps.Keys(positions)) {
		op := put(ref.positionKey(partition), &storev1.Record{Kind: &storev1.Record_Position{Position: positions[partition]}})
		ops, size = append(ops, op), size+len(op.ValueBytes())
		if i < len(positions)-1 && len(ops) < maxTxnOps && size < maxPositionsBytes {
			continue
		}
		resp, err := s.txn(ctx, "saving positions", []clientv3.Cmp{claim.held(), ref.exists()}, ops)
		if err != nil {
			return err
		}
		if !resp.Succeeded {
			return ErrNotOwner
		}
		ops, size = nil, 0
	}
	return nil
}
