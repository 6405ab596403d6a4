//go:build integration

// Package deploy_test checks the files in deploy/ with their own validators, and runs their command lines as processes.
// Only addresses and folders are changed, to ones on loopback and of the test's own.
package deploy_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, command.Main) }

const (
	root = "../.."
	// afterDrain is what a worker needs past --drain-timeout, to commit and to hand over.
	afterDrain = 10 * time.Second
)

// output runs a program that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(testenv.ReadFile(t, path))
}

func replaced(words []string, pairs ...string) (out []string) {
	replacer := strings.NewReplacer(pairs...)
	for _, word := range words {
		out = append(out, replacer.Replace(word))
	}
	return out
}

// answers is a probe. authority is nil for no TLS.
func answers(url string, authority *testenv.Identity) func() error {
	transport := &http.Transport{DisableKeepAlives: true}
	if authority != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{authority.Pair}}
		transport.TLSClientConfig.RootCAs.AddCert(authority.Pair.Leaf)
	}
	return func() error {
		response, err := (&http.Client{Transport: transport, Timeout: 5 * time.Second}).Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", url, response.Status)
		}
		return nil
	}
}

// defaultDrain is what the binary's help gives for --drain-timeout.
func defaultDrain(t *testing.T) time.Duration {
	t.Helper()
	_, help, _ := strings.Cut(testenv.Command{Args: []string{"dataplane", "--help"}}.Run(t).Stdout, "--drain-timeout")
	_, help, _ = strings.Cut(help, "(default ")
	text, _, _ := strings.Cut(help, ")")
	drain, err := time.ParseDuration(text)
	testenv.Must(t, "finding the default of --drain-timeout", err)
	return drain
}

// expectDelivery publishes a message through the installation, and sees it arrive. client holds the client's variables.
func expectDelivery(t *testing.T, kafka *testenv.Kafka, broker string, client ...string) {
	t.Helper()
	target := testenv.StartTarget(t)
	kafka.CreateTopic(t, "payments", 2)
	manifest := fmt.Sprintf(`{kind: Connection, id: main, brokers: [%q]}
---
{kind: Subscription, id: cases, connection: main, topic: payments, enabled: true, maxConcurrency: 2, action: {http: {url: %q}}}`, broker, target.URL)
	for _, args := range [][]string{{"apply", "-f", "-"}, {"publish", "main", "payments", "42"}} {
		if result := (testenv.Command{Args: args, Env: client, Stdin: manifest}).Run(t); result.ExitCode != 0 {
			t.Fatalf("%s: %+v", args, result)
		}
	}
	if got := target.Wait(t, 1)[0]; string(got.Body) != "42" {
		t.Errorf("the target got %q", got.Body)
	}
}
