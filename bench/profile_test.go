//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

// profileVariable names a directory through which a worker hands over its profiles.
const profileVariable = "BENCH_PROFILE"

const (
	cpuProfile  = "cpu.pprof"
	heapProfile = "heap.pprof"
	// profilesDone appears once both are whole.
	profilesDone = "done"
)

// profileOnSignals runs in the worker. It profiles from each SIGUSR1 to the next SIGUSR2.
func profileOnSignals() (stop func()) {
	dir := os.Getenv(profileVariable)
	if dir == "" {
		return func() {}
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	var profiling sync.WaitGroup
	profiling.Go(func() {
		for range signals {
			if err := writeProfiles(dir, signals); err != nil {
				fmt.Fprintln(os.Stderr, "write the profiles:", err)
			}
		}
	})
	return func() {
		signal.Stop(signals)
		close(signals)
		profiling.Wait()
	}
}

func writeProfiles(dir string, until <-chan os.Signal) error {
	cpu, cpuErr := os.Create(filepath.Join(dir, cpuProfile))
	heap, heapErr := os.Create(filepath.Join(dir, heapProfile))
	if err := errors.Join(cpuErr, heapErr, pprof.StartCPUProfile(cpu)); err != nil {
		return err
	}
	<-until
	pprof.StopCPUProfile()
	runtime.GC() // The heap profile is as of the last collection.
	if err := errors.Join(pprof.WriteHeapProfile(heap), cpu.Close(), heap.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, profilesDone), nil, 0o600)
}

// profile has the process profiled, if it is a worker and -profile is set, until stop is called.
func (p process) profile(t *testing.T, label string) (stop func()) {
	if p.profiles == "" {
		return func() {}
	}
	testenv.Must(t, "start the profile", syscall.Kill(p.PID(), syscall.SIGUSR1))
	return func() {
		testenv.Must(t, "stop the profile", syscall.Kill(p.PID(), syscall.SIGUSR2))
		testenv.Eventually(t, "the profiles", func() error { return os.Remove(filepath.Join(p.profiles, profilesDone)) })
		testenv.Must(t, "make the directory for profiles", os.MkdirAll(*profileDir, 0o755))
		_, test, _ := strings.Cut(t.Name(), "/")
		prefix := strings.NewReplacer("/", "-", " ", "-", ",", "").Replace(test + "-" + label)
		for _, name := range []string{cpuProfile, heapProfile} {
			content, err := os.ReadFile(filepath.Join(p.profiles, name))
			testenv.Must(t, "read a profile", err)
			testenv.Must(t, "keep a profile", os.WriteFile(filepath.Join(*profileDir, prefix+"."+name), content, 0o644))
		}
	}
}
