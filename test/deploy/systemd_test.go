//go:build integration

package deploy_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestTheSystemdUnit(t *testing.T) {
	t.Parallel()
	unit := read(t, root+"/deploy/millrace.service")
	setting := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindStringSubmatch(unit)[1]
	}
	start := strings.Fields(setting("ExecStart"))

	// The validator wants the program to exist, and only warns of a setting that it does not know.
	self, err := os.Executable()
	testenv.Must(t, "finding the test binary", err)
	installed := testenv.WriteFile(t, t.TempDir(), "millrace.service", strings.Replace(unit, start[0], self, 1))
	if said, err := exec.Command("systemd-analyze", "verify", installed).CombinedOutput(); err != nil || strings.Contains(string(said), "millrace.service") {
		t.Errorf("systemd-analyze: %v\n%s", err, said)
	}
	if stop, err := time.ParseDuration(setting("TimeoutStopSec") + "s"); err != nil || stop < defaultDrain(t)+afterDrain {
		t.Errorf("a stop has %s (%v), which is too short for the drain", stop, err)
	}

	if mode := setting("KillMode"); mode != "mixed" {
		t.Errorf("with KillMode=%s, SIGTERM would not go to the server alone", mode)
	}

	state, addr := t.TempDir(), testenv.FreeAddr(t)
	place := []string{"/var/lib/" + setting("StateDirectory"), state}
	server := testenv.Command{Args: replaced(start[1:], place...), Env: replaced([]string{setting("Environment"), "MILLRACE_LISTEN=" + addr}, place...)}.
		Start(t, answers("http://"+addr+"/readyz", nil))
	kafka := testenv.StartEmbeddedKafka(t)
	expectDelivery(t, kafka.Kafka, kafka.Addrs[0], "MILLRACE_SERVER=http://"+addr, "MILLRACE_TOKEN="+read(t, state+"/admin-token"))
	server.Stop(t)
}
