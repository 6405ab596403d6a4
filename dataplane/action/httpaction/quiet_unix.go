//go:build unix

package httpaction

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether an idle socket is open with nothing to read.
func quiet(socket net.Conn) bool {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	var readErr error
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, readErr = syscall.Read(int(fd), one[:])
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}
