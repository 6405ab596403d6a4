//go:build unix && !linux

package execaction

import "syscall"

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// ShieldWorker can do nothing here.
func ShieldWorker() error { return nil }
