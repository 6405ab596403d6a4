//go:build integration

package deploy_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

const namespace = "triggers"

// definitions are the custom resources that the chart can use: a Go module, and a file in it.
var definitions = map[string]string{
	"github.com/kedacore/keda/v2@v2.18.1":                        "config/crd/bases/keda.sh_scaledobjects.yaml",
	"github.com/prometheus-operator/prometheus-operator@v0.85.0": "example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml",
}

// startKubernetes starts an API server with no nodes, and returns a kubectl for it. Its namespace takes only restricted pods.
func startKubernetes(t *testing.T) (kubectl func(stdin string, args ...string) *exec.Cmd) {
	dir, addr, etcd := t.TempDir(), testenv.FreeAddr(t), testenv.StartEtcd(t, 1)
	authority := testenv.NewAuthority(t, "kubernetes")
	identity := authority.Issue(t, "apiserver")
	certificate, key := testenv.WriteFile(t, dir, "tls.crt", identity.Certificate), testenv.WriteFile(t, dir, "tls.key", identity.Key)
	host, port, err := net.SplitHostPort(addr)
	testenv.Must(t, "splitting the address", err)
	args := []string{
		"--etcd-servers", etcd.URLs(), "--bind-address", host, "--secure-port", port, "--advertise-address", host, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", certificate, "--tls-private-key-file", key, "--token-auth-file", testenv.WriteFile(t, dir, "tokens", "test,admin,1,system:masters"),
		"--service-account-issuer", "test", "--service-account-key-file", certificate, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "10.0.0.0/24", "--authorization-mode", "RBAC",
	}
	testenv.StartProcess(t, "kube-apiserver", func() *exec.Cmd { return exec.Command("kube-apiserver", args...) }, answers("https://"+addr+"/readyz", authority))

	ca := testenv.WriteFile(t, dir, "ca.crt", authority.Certificate)
	kubectl = func(stdin string, args ...string) *exec.Cmd {
		cmd := exec.Command("kubectl", append([]string{"--server", "https://" + addr, "--certificate-authority", ca, "--token", "test", "--namespace", namespace}, args...)...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + dir}, strings.NewReader(stdin)
		return cmd
	}
	output(t, kubectl(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace",
		"metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}`, namespace), "create", "-f", "-"))
	for module, file := range definitions {
		download := exec.Command("go", "mod", "download", "-json", module)
		download.Dir = dir
		var fetched struct{ Dir string }
		testenv.Must(t, "fetching "+module, json.Unmarshal([]byte(output(t, download)), &fetched))
		output(t, kubectl("", "create", "-f", filepath.Join(fetched.Dir, file)))
	}
	testenv.Eventually(t, "the custom resources", func() error { return kubectl("", "get", "scaledobjects,podmonitors").Run() })
	return kubectl
}
