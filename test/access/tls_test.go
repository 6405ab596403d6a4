package access_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/millrace-io/millrace/internal/testenv"
)

// Every hop changes its authority and its certificates, and only etcd is restarted.
func TestTLSOnEveryHopIsReloaded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var ca, certificate, key string
	var trusting *tls.Config
	renew := func() {
		authority := testenv.NewAuthority(t, "ca")
		identity := authority.Issue(t, "no-such-user")
		ca, certificate, key = testenv.WriteFile(t, dir, "ca.pem", authority.Certificate), testenv.WriteFile(t, dir, "cert.pem", identity.Certificate), testenv.WriteFile(t, dir, "key.pem", identity.Key)
		trusting = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity.Pair}}
		trusting.RootCAs.AddCert(authority.Pair.Leaf)
	}
	answers := func(url string) func() error {
		return func() error {
			response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: trusting, DisableKeepAlives: true}}).Get(url)
			if err != nil {
				return err
			}
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				return fmt.Errorf("it answers %s", response.Status)
			}
			return nil
		}
	}
	renew()
	etcdAddr := testenv.FreeAddr(t)
	etcd := testenv.StartSecuredEtcd(t, etcdAddr, ca, certificate, key, answers("https://"+etcdAddr+"/version"))
	requirePasswords(t, etcdAddr, trusting)

	server := func(password string, args ...string) testenv.Command {
		return testenv.Command{Env: append(testenv.Credentials(), "MILLRACE_ETCD_PASSWORD="+password), Args: slices.Concat(args[:1], []string{
			"--etcd", "https://" + etcdAddr, "--etcd-ca", ca, "--etcd-cert", certificate, "--etcd-key", key, "--etcd-user", "millrace",
			"--tls-cert", certificate, "--tls-key", key, "--listen", testenv.FreeAddr(t),
		}, args[1:])}
	}
	testenv.ExpectResult(t, server("wrong", "dataplane").Run(t), 1, "MILLRACE_ETCD_PASSWORD")
	testenv.ExpectResult(t, server("right", "dataplane", "--etcd", "http://"+etcdAddr).Run(t), 2, "has no TLS")
	distrusting := server("right", "dataplane", "--etcd-ca", testenv.WriteFile(t, dir, "other.pem", testenv.NewAuthority(t, "other").Certificate)).Start(t, func() error { return nil })

	planeAddr, workerAddr := testenv.FreeAddr(t), testenv.FreeAddr(t)
	server("right", "controlplane", "--tls-ca", ca, "--listen", planeAddr).Start(t, answers("https://"+planeAddr+"/readyz"))
	worker := server("right", "dataplane", "--listen", workerAddr).Start(t, answers("https://"+workerAddr+"/readyz"))
	broker, target := testenv.StartEmbeddedKafka(t), testenv.StartTarget(t)
	broker.CreateTopic(t, "orders", 1)
	client := func(stdin string, args ...string) testenv.Result {
		return testenv.Command{Args: append(args, "--server", "https://"+planeAddr, "--tls-ca", ca, "--token", testenv.AdminToken), Stdin: stdin}.Run(t)
	}
	testenv.ExpectResult(t, client(fmt.Sprintf("{kind: Connection, id: main, brokers: '%s'}\n---\n"+
		"{kind: Subscription, id: s, connection: main, topic: orders, enabled: true, action: {http: {url: '%s'}}}", broker.Addrs[0], target.URL), "apply", "-f", "-"), 0, "created")
	testenv.ExpectResult(t, client("", "publish", "main", "orders", "1"), 0, "offset 0")
	target.Wait(t, 1)

	testenv.Eventually(t, "the reason why etcd is not reached", func() error {
		if log := distrusting.Log(t); !strings.Contains(log, "unknown authority") {
			return errors.New(log)
		}
		return nil
	})
	distrusting.Kill(t)

	// Half of a renewal leaves the last good pair in use.
	testenv.WriteFile(t, dir, "key.pem", "not yet")
	testenv.Eventually(t, "a warning", func() error {
		if testenv.Must(t, "calling the worker", answers("https://"+workerAddr+"/healthz")()); !strings.Contains(worker.Log(t), "keeps the last good") {
			return errors.New("there is none")
		}
		return nil
	})

	renew()
	etcd.Kill(t)
	etcd.Start(t)
	testenv.Eventually(t, "the control plane", answers("https://"+planeAddr+"/readyz"))
	testenv.Eventually(t, "the worker", answers("https://"+workerAddr+"/readyz"))
	// The control plane dials a new worker, and so needs the new authority for that too.
	worker.Stop(t)
	worker.Start(t)
	testenv.ExpectResult(t, client("", "publish", "main", "orders", "2"), 0, "offset 1")
	target.Wait(t, 2)
}

// requirePasswords gives the user millrace the keys under /millrace/, and no others.
func requirePasswords(t *testing.T, addr string, config *tls.Config) {
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{"https://" + addr}, TLS: config, Logger: zap.NewNop()})
	testenv.Must(t, "making an etcd client", err)
	defer c.Close()
	ctx := t.Context()
	testenv.Must(t, "setting up etcd's users", errors.Join(
		testenv.ErrorOf(c.UserAdd(ctx, "root", "root")), testenv.ErrorOf(c.RoleAdd(ctx, "root")), testenv.ErrorOf(c.UserGrantRole(ctx, "root", "root")),
		testenv.ErrorOf(c.UserAdd(ctx, "millrace", "right")), testenv.ErrorOf(c.RoleAdd(ctx, "millrace")), testenv.ErrorOf(c.UserGrantRole(ctx, "millrace", "millrace")),
		testenv.ErrorOf(c.RoleGrantPermission(ctx, "millrace", "/millrace/", "/millrace0", clientv3.PermissionType(clientv3.PermReadWrite))),
		testenv.ErrorOf(c.AuthEnable(ctx))))
}
