package execaction

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const makeExecutable = "on Windows it must be an .exe"

// environment is empty and not nil, which would stand for the worker's. Go adds SYSTEMROOT.
var environment = []string{}

// executable leaves out .bat and .cmd, whose arguments a shell would read.
func executable(info fs.FileInfo) bool { return strings.EqualFold(filepath.Ext(info.Name()), ".exe") }

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func killGroup(leader *os.Process) { _ = leader.Kill() } // It may have ended already.

// ShieldWorker can do nothing here.
func ShieldWorker() error { return nil }
