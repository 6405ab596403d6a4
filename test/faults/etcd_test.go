//go:build integration

package faults

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func (r *rig) killEtcdLeader(t *testing.T) {
	leader := r.etcd.Leader(t)
	e := r.observe(t, func() {
		leader.Kill(t)
		r.etcd.Leader(t)
		// Longer than a lease, which must be kept alive through the two members that are left.
		r.flow(t, 6*time.Second)
		r.redirect(t)
		leader.Start(t)
	})
	r.report.time(t, "longest pause", e.pause(), 0)
	r.report.count(t, "repeats", len(e.repeats), "")
}

func (r *rig) stopEtcd(t *testing.T) {
	e := r.observe(t, func() {
		for _, member := range r.etcd.Members {
			member.Kill(t)
		}
		time.Sleep(r.lengths.etcdDown)
		testenv.StartAll(t, r.etcd.Members)
	})
	r.report.time(t, "caught up after its return", e.recovery, 0)
	r.report.count(t, "repeats", len(e.repeats), "")
}

// compactEtcd changes the action while no worker can see it, and removes that change from the
// history. The break is brief, so that it is the watch that has to recover, and not the lease.
func (r *rig) compactEtcd(t *testing.T) {
	client := r.etcd.Client(t)
	var proxies []*testenv.Proxy
	for _, w := range r.workers {
		proxies = append(proxies, w.proxies...)
	}
	e := r.observe(t, func() {
		for _, proxy := range proxies {
			proxy.Refuse()
		}
		path := r.newPath()
		// Apply waits for a worker to see the change, and so cannot return before the break ends.
		applied := make(chan error, 1)
		go func() {
			resources := []*millracev1.Resource{testenv.Subscription(subscription, r.spec)}
			_, err := r.api.Apply(t.Context(), &millracev1.ApplyRequest{Parent: testenv.Dev, Resources: resources})
			applied <- err
		}()
		testenv.Eventually(t, "the change to reach etcd", func() error {
			all, err := client.Get(t.Context(), "", clientv3.WithPrefix())
			if err == nil && !slices.ContainsFunc(all.Kvs, func(kv *mvccpb.KeyValue) bool { return bytes.Contains(kv.Value, []byte(path)) }) {
				return errors.New("no record has the new URL")
			}
			return err
		})
		// A watch can still start at the revision of a compaction, so that must be a later one.
		later, err := client.Put(t.Context(), "outside", "")
		testenv.Must(t, "move etcd's revision on", err)
		_, err = client.Compact(t.Context(), later.Header.Revision, clientv3.WithCompactPhysical())
		testenv.Must(t, "compact etcd", err)
		for _, proxy := range proxies {
			proxy.Restore(t)
		}
		restored := time.Now()
		r.sink.waitPath(t, path)
		r.report.time(t, "missed change applied after", time.Since(restored), 0)
		testenv.Must(t, "apply", <-applied)
	})
	r.report.count(t, "repeats", len(e.repeats), "")
}
