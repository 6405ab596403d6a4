//go:build integration

package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestFromAnArchive(t *testing.T) {
	t.Parallel()
	const version = "v9.8.7"
	dist, name := t.TempDir(), fmt.Sprintf("millrace_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	succeed(t, in(t, checkout(t), "make", "dist", "DIST="+dist, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH))
	if got := succeed(t, in(t, dist, "sha256sum", "--check", "SHA256SUMS")); got != name+".tar.gz: OK\n" {
		t.Errorf("the checksums: %s", got)
	}
	succeed(t, in(t, dist, "tar", "-xzf", name+".tar.gz"))
	for _, file := range []string{"README.md", "docs/start.md", "examples/connection.yaml", "proto/millrace/v1/publish.proto"} {
		_, err := os.Stat(filepath.Join(dist, name, file))
		testenv.Must(t, "find a file of the archive", err)
	}
	binary := filepath.Join(dist, name, "millrace")
	if got := newUser(t, binary).run("version"); !strings.HasPrefix(got, "millrace "+version+" ") {
		t.Errorf("the version is %q", got)
	}
	use(t, binary)
}

// It installs what is committed.
func TestFromGoInstall(t *testing.T) {
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	succeed(t, in(t, clone, "git", "clone", "--quiet", "file://"+checkout(t), "."))
	install := in(t, clone, "go", "install", "./cmd/millrace")
	install.Env = append(install.Environ(), "GOBIN="+bin)
	succeed(t, install)
	testenv.Must(t, "remove the clone", os.RemoveAll(clone))
	use(t, filepath.Join(bin, "millrace"))
}

func use(t *testing.T, binary string) {
	t.Run("the demo", func(t *testing.T) {
		u := newUser(t, binary)
		demo := u.serve("demo")
		await(t, demo, "Ctrl-C stops the demo")
		u.run("publish", "main", "payments", `{"id":"from-a-stranger","amount":4200}`)
		// Only a case has this form, after it has been through SQLite, Kafka and HTTP.
		await(t, demo, `"payment":"from-a-stranger"`)
		demo.Stop(t)
	})
	t.Run("the main job", func(t *testing.T) {
		u, kafka, target := newUser(t, binary), testenv.StartEmbeddedKafka(t), testenv.StartTarget(t)
		kafka.CreateTopic(t, "payments", 1)
		server := u.serve("standalone", "--data-dir", "data")
		testenv.Must(t, "write the manifest", os.WriteFile(filepath.Join(u.home, "cases.yaml"), fmt.Appendf(nil, `
- {kind: Connection, id: main, brokers: %q}
- {kind: Subscription, id: cases, connection: main, topic: payments, enabled: true, startFrom: EARLIEST, action: {http: {url: %q}}}
`, kafka.Addrs[0], target.URL), 0o600))
		u.run("apply", "-f", "cases.yaml")
		kafka.ProduceValues(t, "payments", "hello")
		if got := target.Wait(t, 1)[0]; string(got.Body) != "hello" {
			t.Errorf("the target received %q", got.Body)
		}
		server.Stop(t)
	})
}

// user has the binary and an empty home, and no PATH.
type user struct {
	t                  *testing.T
	binary, home, addr string
}

func newUser(t *testing.T, binary string) *user {
	return &user{t, binary, t.TempDir(), testenv.FreeAddr(t)}
}

// command names the server, so that no call falls back on the default address. The client finds the token by itself.
func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.binary, args...)
	cmd.Dir, cmd.Env = u.home, []string{"HOME=" + u.home, "TMPDIR=" + u.home, "MILLRACE_LISTEN=" + u.addr, "MILLRACE_SERVER=http://" + u.addr}
	return cmd
}

func (u *user) run(args ...string) string {
	u.t.Helper()
	return succeed(u.t, u.command(args...))
}

func (u *user) serve(args ...string) *testenv.Process {
	u.t.Helper()
	return testenv.StartProcess(u.t, args[0], func() *exec.Cmd { return u.command(args...) }, func() error { return u.command("get", "workers").Run() })
}

func await(t *testing.T, p *testenv.Process, text string) {
	t.Helper()
	testenv.Eventually(t, "the output "+text, func() error {
		if log := p.Log(t); !strings.Contains(log, text) {
			return fmt.Errorf("it is %q", log)
		}
		return nil
	})
}
