package store

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// A ledger goes by the names of the subscription and of its dead-letter topic, as the letters do, and is never removed:
// the letters outlast the subscription and its environment, and whoever came back to them would find them all open.
const (
	ledgersPrefix   = "/millrace/ledgers/"    // + subscription name/topic
	summariesPrefix = livePrefix + "ledgers/" // + subscription name/topic
)

func (r Ref) ledger() string { return r.name + "/" + r.deadLetterTopic }

// ErrLedgerMoved means that the ledger was written, or the subscription deleted, after it was read.
var ErrLedgerMoved = errors.New("the dead letters have changed meanwhile")

// Ledger returns the subscription's ledger and its revision, or nil and 0. The revision is
// the summary's, which is what mirrors see: a restore may write the two in different transactions.
func (s *Store) Ledger(ctx context.Context, ref Ref) (ledger *storev1.Ledger, revision int64, err error) {
	resp, err := s.txn(ctx, "reading the ledger of dead letters", nil,
		[]clientv3.Op{clientv3.OpGet(ledgersPrefix + ref.ledger()), clientv3.OpGet(summariesPrefix + ref.ledger())})
	if err != nil {
		return nil, 0, err
	}
	for _, kv := range resp.Responses[1].GetResponseRange().GetKvs() {
		revision = kv.ModRevision
	}
	kvs := resp.Responses[0].GetResponseRange().GetKvs()
	if len(kvs) == 0 {
		return nil, revision, nil
	}
	record, err := decode(kvs[0])
	return record.GetLedger(), revision, err
}

// SaveLedger replaces the ledger that was read at revision, and returns the new revision.
func (s *Store) SaveLedger(ctx context.Context, ref Ref, revision int64, ledger *storev1.Ledger, status *v1.DeadLetterStatus) (int64, error) {
	summary := &storev1.LedgerSummary{SubscriptionUid: ref.uid, Status: status}
	resp, err := s.txn(ctx, "saving the ledger of dead letters",
		[]clientv3.Cmp{ref.exists(), modifiedAt(summariesPrefix+ref.ledger(), revision)},
		[]clientv3.Op{
			put(ledgersPrefix+ref.ledger(), &storev1.Record{Kind: &storev1.Record_Ledger{Ledger: ledger}}),
			put(summariesPrefix+ref.ledger(), &storev1.Record{Kind: &storev1.Record_LedgerSummary{LedgerSummary: summary}}),
		})
	if err != nil {
		return 0, err
	}
	if !resp.Succeeded {
		return 0, ErrLedgerMoved
	}
	return resp.Header.Revision, nil
}

// summaries are the mirror's part for ledgers. They have a signal of their own, so that a redrive's progress sets off no plans.
type summaries struct {
	byName  map[string]summary
	changed chan struct{}
}

type summary struct {
	*storev1.LedgerSummary
	revision int64
}

func isSummary(kv *mvccpb.KeyValue) bool { return strings.HasPrefix(string(kv.Key), summariesPrefix) }

func onlySummaries(events []*clientv3.Event) bool {
	for _, event := range events {
		if !isSummary(event.Kv) {
			return false
		}
	}
	return true
}

func (s *summaries) set(kv *mvccpb.KeyValue, record *storev1.Record) {
	name := strings.TrimPrefix(string(kv.Key), summariesPrefix)
	delete(s.byName, name)
	if record != nil {
		s.byName[name] = summary{record.GetLedgerSummary(), kv.ModRevision}
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// DeadLetters returns what was last saved of the subscription's dead letters. The redrive in it must not be changed.
func (m *Mirror) DeadLetters(ref Ref) *v1.DeadLetterStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	saved := m.summaries.byName[ref.ledger()]
	status := &v1.DeadLetterStatus{Open: saved.GetStatus().GetOpen()}
	if saved.GetSubscriptionUid() == ref.uid {
		status.Redrive = saved.GetStatus().GetRedrive()
	}
	return status
}

// LedgerRevision returns that of the subscription's ledger as last seen, and a channel that closes when any ledger is saved.
func (m *Mirror) LedgerRevision(ref Ref) (int64, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.summaries.changed == nil {
		m.summaries.changed = make(chan struct{})
	}
	return m.summaries.byName[ref.ledger()].revision, m.summaries.changed
}
