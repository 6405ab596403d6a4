//go:build !unix

package httpaction

import (
	"errors"
	"net"
	"os"
	"time"
)

// quiet reports whether an idle socket is open with nothing to read. Here that takes a short wait.
func quiet(socket net.Conn) bool {
	if socket.SetReadDeadline(time.Now().Add(100*time.Microsecond)) != nil {
		return false
	}
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
