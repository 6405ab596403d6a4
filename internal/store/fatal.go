package store

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// explainDisk says what to do about an error that comes from a full disk. It returns any other as it is.
func explainDisk(dir string, err error) error {
	if err == nil || !isNoSpace(err) && !isNoSpace(tryWrite(dir)) {
		return err
	}
	return fmt.Errorf("the disk that holds %s is full: free at least 200 MiB on it, and start Millrace again", dir)
}

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// tryWrite asks the disk itself, for etcd and its database pass many causes on only as text.
func tryWrite(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, 1<<20))
	return errors.Join(err, file.Sync(), file.Close())
}

// fatalLogger returns the logger of the embedded etcd, which shows nothing but the reason for its end.
//
// etcd cannot go on when a write fails, and has no way to return that error: it logs it at the level
// panic or fatal, from a goroutine of its own. So the logger is the one place to catch it.
func fatalLogger(dir string) *zap.Logger {
	hook := fatalHook{dir}
	return zap.New(zapcore.NewNopCore(), zap.WithPanicHook(hook), zap.WithFatalHook(hook))
}

type fatalHook struct{ dir string }

// ending lets only the first of several goroutines that fail say why.
var ending sync.Mutex

// OnWrite implements zapcore.CheckWriteHook. It ends the process, for etcd must not go on, and a clean stop would need etcd.
func (h fatalHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	err := fmt.Errorf("the embedded etcd in %s has failed: %s", h.dir, entry.Message)
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	ending.Lock()
	fmt.Fprintln(os.Stderr, "millrace:", explainDisk(h.dir, err))
	os.Exit(1)
}
