package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"
)

// The ports lie below the kernel's ephemeral range. One from inside it could become the source port
// of any connection while its server is down for a restart.
const (
	firstPort = 20000
	portCount = 12000
)

// FreeAddr returns a loopback address that nothing listens on. No other test gets it, in this
// process or another, until well after this one ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		// The UDP port of the same number is the lock: the kernel frees it however the test ends.
		lock, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if canListen(addr) {
			t.Cleanup(func() { rest(lock) })
			return addr
		}
		_ = lock.Close()
	}
	t.Fatal("found no free loopback port")
	return ""
}

// resting are the locks of tests that have ended. A server that outlives a subtest may go on
// calling its target, and must not reach another test's.
var resting = make(chan net.PacketConn, 1000)

func rest(lock net.PacketConn) {
	for {
		select {
		case resting <- lock:
			return
		default:
			_ = (<-resting).Close()
		}
	}
}

func canListen(addr string) bool {
	// A child forked meanwhile would hold the socket until its exec, and the port would stay taken.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return false
	}
	_ = listener.Close()
	return true
}
