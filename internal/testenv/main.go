// Package testenv starts the real parts that tests drive: Millrace processes, etcd, Kafka, an HTTP
// target and a fault proxy. Each listens on loopback only, and ends with the test that started it.
//
// Millrace and etcd are the test binary itself, run again. So they are built with the test's flags,
// the race detector included, and the test cache sees a change to either.
package testenv

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
)

// roleVariable tells a child which program to be.
const roleVariable = "TESTENV_ROLE"

const (
	roleMillrace = "millrace"
	roleEtcd     = "etcd"
)

// minParallel replaces the default of one test for each core, since these tests mostly wait.
const minParallel = 6

// Main is the TestMain of a package that starts processes:
//
//	func TestMain(m *testing.M) { testenv.Main(m, command.Main) }
func Main(m interface{ Run() int }, millrace func() int) {
	switch os.Getenv(roleVariable) {
	case roleMillrace:
		os.Exit(millrace())
	case roleEtcd:
		exitOn(serveEtcd(os.Args[1]))
		os.Exit(0)
	}
	// Flags are parsed in Run, so -parallel still wins.
	if parallel := flag.Lookup("test.parallel"); parallel != nil && !flag.Parsed() {
		exitOn(parallel.Value.Set(strconv.Itoa(max(minParallel, runtime.GOMAXPROCS(0)))))
	}
	os.Exit(m.Run())
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
