package store

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
)

// A keeper loads its ledger again for as long as the mirror shows a later revision.
func TestALedgerHasTheMirrorsRevisionAfterARestoreInParts(t *testing.T) {
	r := start(t)
	ref := r.change(subName, subscription(subName))
	must(r.SaveLedger(t.Context(), ref, 0, &storev1.Ledger{Log: "log"}, nil))
	for _, key := range []string{ledgersPrefix + ref.ledger(), summariesPrefix + ref.ledger()} {
		must(r.txn(t.Context(), "copying", nil, []clientv3.Op{clientv3.OpPut(key, string(must(r.get(t.Context(), "reading", key)).Kvs[0].Value))}))
	}
	// The mirror has seen all that came before a change.
	r.change(subName, subscription(subName))
	ledger, revision, err := r.Ledger(t.Context(), ref)
	if seen, _ := r.mirror.LedgerRevision(ref); err != nil || ledger.GetLog() != "log" || revision != seen {
		t.Fatalf("got %v at revision %d, and %v; the mirror has %d", ledger, revision, err, seen)
	}
	must(r.SaveLedger(t.Context(), ref, revision, ledger, nil))
}
