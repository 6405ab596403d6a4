package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestTLSFromTheClientToTheWorker(t *testing.T) {
	t.Parallel()
	authority, dir := testenv.NewAuthority(t, "ca"), t.TempDir()
	identity := authority.Issue(t, "millrace")
	file := func(name, content string) string {
		testenv.Must(t, "writing "+name, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	ca, certificate, key := file("ca.pem", authority.Certificate), file("cert.pem", identity.Certificate), file("key.pem", identity.Key)
	roots := x509.NewCertPool()
	roots.AddCert(authority.Pair.Leaf)
	// It offers HTTP/2 as a browser does, and must still reach REST.
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}}

	etcd, broker := testenv.StartEtcd(t, 1), testenv.StartEmbeddedKafka(t)
	broker.CreateTopic(t, topic, 1)
	start := func(args ...string) (url string) {
		address := testenv.FreeAddr(t)
		args = append(args, "--etcd", etcd.URLs(), "--listen", address, "--tls-cert", certificate, "--tls-key", key)
		testenv.Command{Args: args, Env: testenv.Credentials()}.Start(t, func() error {
			response, err := browser.Get("https://" + address + "/readyz")
			if err != nil {
				return err
			}
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				return fmt.Errorf("it answers %s", response.Status)
			}
			return nil
		})
		return "https://" + address
	}
	start("dataplane")
	server := start("controlplane", "--tls-ca", ca)
	client := func(stdin string, args ...string) testenv.Result {
		return testenv.Command{Args: args, Stdin: stdin, Env: []string{"MILLRACE_SERVER=" + server, "MILLRACE_TOKEN=" + testenv.AdminToken}}.Run(t)
	}
	testenv.ExpectResult(t, client("", "get", "workers"), 5, "certificate")
	testenv.ExpectResult(t, client("{kind: Connection, id: main, brokers: '"+broker.Addrs[0]+"'}", "apply", "-f", "-", "--tls-ca", ca), 0, "created")
	testenv.ExpectResult(t, client("", "publish", "main", topic, "1", "--tls-ca", ca), 0, "offset 0")
}

func TestATargetWithAPrivateAuthorityAndMutualTLS(t *testing.T) {
	r := standalone(t, 1)
	authority, callers := testenv.NewAuthority(t, "ca"), make(chan string, 10)
	identity := authority.Issue(t, "the worker")
	target := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		callers <- request.TLS.PeerCertificates[0].Subject.CommonName
	}))
	target.TLS, target.Config.ErrorLog = authority.ServerTLS(t, tls.RequireAndVerifyClientCert), log.New(io.Discard, "", 0)
	target.StartTLS()
	defer target.Close()
	action := r.sub.GetAction().GetHttp()
	action.Url = target.URL
	r.define()
	r.produce("a")
	r.waitReason(v1.SubscriptionStatus_BLOCKED, "unknown authority")

	action.Tls = &v1.Tls{CaCertificate: authority.Certificate, ClientCertificate: identity.Certificate, ClientKey: identity.Key}
	_, err := r.Apply(t.Context(), &v1.ApplyRequest{Parent: testenv.Dev, Resources: []*v1.Resource{testenv.Subscription("s", r.sub)}})
	testenv.ExpectError(t, err, codes.InvalidArgument, "action.http.tls.clientKey")
	action.GetTls().ClientKey = "${secret.key}"
	r.Define(t, testenv.Secret("key", identity.Key), testenv.Subscription("s", r.sub))
	if r.settle(); <-callers != "the worker" {
		t.Error("another certificate was shown")
	}
}
