package controlplane

import (
	"bufio"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/store"
)

const backupChunk = 1 << 20

type backupService struct {
	v1.UnimplementedBackupServiceServer
	*Plane
}

func (s backupService) CreateBackup(_ *v1.CreateBackupRequest, stream grpc.ServerStreamingServer[v1.BackupChunk]) error {
	ctx := stream.Context()
	if err := s.Store.Audit(ctx, "", auditEntry(ctx, &v1.AuditEntry_Change{Resource: "backup", Verb: v1.AuditEntry_Change_REQUESTED})); err != nil {
		return err
	}
	backup, err := s.Store.Backup(ctx)
	if errors.Is(err, store.ErrUnavailable) {
		return err
	} else if err != nil {
		return refuse(codes.FailedPrecondition, "%v", err)
	}
	chunks := bufio.NewWriterSize(chunkWriter{stream}, backupChunk)
	if err := backup.Encode(chunks); err != nil {
		return err
	}
	if err := chunks.Flush(); err != nil {
		return err
	}
	return stream.Send(&v1.BackupChunk{Summary: summarizeBackup(backup)})
}

type chunkWriter struct {
	stream grpc.ServerStreamingServer[v1.BackupChunk]
}

func (w chunkWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&v1.BackupChunk{Data: slices.Clone(data)})
}

func summarizeBackup(backup *store.Backup) *v1.BackupSummary {
	d := backup.Definitions
	keys := map[string]bool{d.SealingKeyID(): true}
	for _, secret := range d.Secrets {
		keys[secret.GetKeyId()] = true
	}
	return &v1.BackupSummary{
		CreateTime: backup.Time, Records: int32(backup.Records()), Environments: int32(len(d.Environments)), Subscriptions: int32(len(d.Subscriptions)),
		KeyIds: slices.Sorted(maps.Keys(keys)), SqliteUsers: sqliteUsers(d),
	}
}
