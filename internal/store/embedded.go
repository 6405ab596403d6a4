package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage"
)

// Embed starts an etcd of one member in dir. It opens no port. If it cannot write to its disk later, it ends the process with the reason.
func Embed(ctx context.Context, dir string) (*Store, error) {
	s, err := embedWithQuota(ctx, dir, storage.DefaultQuotaBytes)
	return s, explainDisk(dir, err)
}

func embedWithQuota(ctx context.Context, dir string, quotaBytes int64) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the data folder: %w", err)
	}
	// etcd itself would wait for the other process, silently and for ever.
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_WRONLY, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("another process is using %s: stop it, or choose another --data-dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("locking the data folder: %w", err)
	}

	config := embed.NewConfig()
	config.Dir, config.QuotaBackendBytes = filepath.Join(dir, "etcd"), quotaBytes
	config.ListenClientUrls, config.ListenPeerUrls, config.AdvertiseClientUrls = nil, nil, nil
	// A lone member has nobody to wait for before it elects itself.
	config.TickMs, config.ElectionMs = 50, 250
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(fatalLogger(dir))
	// By default etcd keeps all history, and stops taking writes at its quota. Millrace compacts only
	// this etcd. Compaction cannot be limited to a prefix, and other programs may need an outside one's history.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "30m"
	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the embedded etcd: %w", err), lock.Close())
	}
	s := &Store{client: v3client.New(server.Server), stop: func() {
		server.Close()
		_ = lock.Close() // Nothing was written to it.
	}}
	select {
	case <-server.Server.ReadyNotify():
		if err = s.makeRoom(ctx, server); err == nil {
			err = s.revokeAll(ctx)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// makeRoom does for an etcd that has been full what an operator would, who has no port to do it through. The alarm outlasts a restart.
func (s *Store) makeRoom(ctx context.Context, server *embed.Etcd) error {
	alarms, err := s.client.AlarmList(ctx)
	if err != nil {
		return unavailable("listing alarms", err)
	}
	for _, alarm := range alarms.Alarms {
		if alarm.GetAlarm() != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		now, err := s.get(ctx, "reading the revision", installationKey)
		if err != nil {
			return err
		}
		if _, err := s.client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return unavailable("compacting", err)
		}
		// The in-process client panics on this call.
		if err := server.Server.Defragment(); err != nil {
			return unavailable("defragmenting", err)
		}
		if _, err := s.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return unavailable("disarming the alarm", err)
		}
	}
	return nil
}

// revokeAll spares the wait for the lease of a killed process: the folder's lock proves that it is gone.
func (s *Store) revokeAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.client.Leases(ctx)
	if err != nil {
		return unavailable("listing leases", err)
	}
	for _, lease := range resp.Leases {
		if err := s.revoke(ctx, lease.ID); err != nil {
			return err
		}
	}
	return nil
}
