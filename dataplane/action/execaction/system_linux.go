package execaction

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// ShieldWorker keeps programs, which run as the worker's user, from reading its variables and memory through /proc.
func ShieldWorker() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
