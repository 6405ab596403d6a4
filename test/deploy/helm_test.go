//go:build integration

package deploy_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	chart = root + "/deploy/helm/millrace"

	leastValues = "{image: 'millrace:test', credentialsSecret: millrace, plaintext: true, etcd: {urls: ['http://etcd:2379']}}"
	mostValues  = `
image: millrace:test
imagePullSecrets: [{name: pull}]
credentialsSecret: millrace
tlsSecret: tls
etcd: {urls: ["https://etcd:2379"], tlsSecret: tls, clientCertificate: true}
oidc: {issuer: "https://issuer:443", audience: millrace, rules: [{claim: groups, value: ops, role: admin, environments: ["*"]}]}
worker:
  drainSeconds: 120
  slots: 1000000
  extraArgs: [--exec-dir=/programs]
  extraEnv: [{name: MILLRACE_LOG_LEVEL, value: warn}]
  extraVolumes: [{name: programs, emptyDir: {}}]
  extraVolumeMounts: [{name: programs, mountPath: /programs}]
  podAnnotations: {team: payments}
  serviceAccountName: worker
  tolerations: [{operator: Exists}]
autoscaling: {enabled: true, prometheusURL: "http://prometheus:9090", lagPerWorker: 2000000}
podMonitor: {enabled: true, labels: {release: monitoring}}
`
)

func helm(t *testing.T, values string, args ...string) *exec.Cmd {
	dir := t.TempDir()
	cmd := exec.Command("helm", append(args, chart, "--namespace", namespace, "--kube-version", "1.34.0", "--values", testenv.WriteFile(t, dir, "values.yaml", values))...)
	cmd.Env = []string{"HOME=" + dir}
	return cmd
}

func TestKubernetesTakesTheChart(t *testing.T) {
	t.Parallel()
	kubectl := startKubernetes(t)
	apply := func(objects string) *exec.Cmd {
		return kubectl(objects, "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
	}
	withUser := strings.Replace(leastValues, "urls:", "userSecret: etcd, urls:", 1)
	for release, values := range map[string]string{"millrace": leastValues, "a": withUser, strings.Repeat("x", 53): mostValues} {
		output(t, helm(t, values, "lint", "--strict"))
		output(t, apply(output(t, helm(t, values, "template", release))))
	}
	objects := output(t, helm(t, mostValues, "template", "millrace"))
	for right, wrong := range map[string]string{"maxReplicaCount": "maxReplicas", "runAsNonRoot: true": "runAsNonRoot: false"} {
		if said, err := apply(strings.Replace(objects, right, wrong, 1)).CombinedOutput(); err == nil {
			t.Errorf("the validator takes %s: %s", wrong, said)
		}
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for setting, says := range map[string]string{
		"plaintext=false": "set tlsSecret", "image=": "image is required", "credentialsSecret=": "credentialsSecret is required",
		"etcd.urls=null": "etcd.urls is required", "autoscaling.enabled=true": "prometheusURL is required",
	} {
		if said, err := helm(t, leastValues, "template", "millrace", "--set", setting).CombinedOutput(); err == nil || !strings.Contains(string(said), says) {
			t.Errorf("with %s: %v, %s", setting, err, said)
		}
	}
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

// pod is what a kubelet needs in order to start one.
type pod struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Args []string
		Env  []struct {
			Name, Value string
			From        struct {
				Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	Volumes []struct {
		Name   string
		Secret struct {
			Name string `yaml:"secretName"`
		}
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

// kubelet starts pods as processes.
type kubelet struct {
	// files are the Secrets and ConfigMaps, by name.
	files     map[string]map[string]string
	places    []string
	authority *testenv.Identity
}

func (k kubelet) start(t *testing.T, p pod) (*testenv.Process, string) {
	container, addr, dirs := p.Containers[0], testenv.FreeAddr(t), map[string]string{}
	places := append([]string{"$(POD_NAME).millrace-worker." + namespace + ".svc:7700", addr, "=:7700", "=" + addr}, k.places...)
	for _, volume := range p.Volumes {
		dirs[volume.Name] = t.TempDir()
		for name, content := range k.files[volume.Secret.Name+volume.ConfigMap.Name] {
			testenv.WriteFile(t, dirs[volume.Name], name, strings.NewReplacer(k.places...).Replace(content))
		}
	}
	for _, mount := range container.Mounts {
		places = append(places, mount.Path, dirs[mount.Name])
	}
	var env []string
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+variable.Value+k.files[variable.From.Secret.Name][variable.From.Secret.Key])
	}
	url := func(p probe) string { return strings.ToLower(p.Get.Scheme) + "://" + addr + p.Get.Path }
	process := testenv.Command{Args: replaced(container.Args, places...), Env: replaced(env, places...)}.Start(t, answers(url(container.Readiness), k.authority))
	testenv.Must(t, "the liveness probe", answers(url(container.Liveness), k.authority)())
	return process, addr
}

func TestTheChartsPodsDeliver(t *testing.T) {
	t.Parallel()
	authority, dir, etcd := testenv.NewAuthority(t, "cluster"), t.TempDir(), testenv.FreeAddr(t)
	identity, ca := authority.Issue(t, "millrace"), testenv.WriteFile(t, dir, "ca.crt", authority.Certificate)
	testenv.StartSecuredEtcd(t, etcd, ca, testenv.WriteFile(t, dir, "tls.crt", identity.Certificate), testenv.WriteFile(t, dir, "tls.key", identity.Key), func() error {
		conn, err := net.Dial("tcp", etcd)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	node := kubelet{authority: authority, places: []string{"etcd:2379", etcd, "issuer:443", testenv.FreeAddr(t)}, files: map[string]map[string]string{
		"millrace": {"admin-token": testenv.AdminToken, "secret-key": testenv.SecretKey},
		"tls":      {"ca.crt": authority.Certificate, "tls.crt": identity.Certificate, "tls.key": identity.Key},
	}}

	pods := map[string]pod{}
	for objects := yaml.NewDecoder(strings.NewReader(output(t, helm(t, mostValues, "template", "millrace")))); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Data     map[string]string
			Spec     struct{ Template struct{ Spec pod } }
		}
		err := objects.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		testenv.Must(t, "reading the chart's objects", err)
		if pods[object.Kind] = object.Spec.Template.Spec; object.Kind == "ConfigMap" {
			node.files[object.Metadata.Name] = object.Data
		}
	}

	worker := pods["StatefulSet"]
	const drain = 120 * time.Second
	if args := worker.Containers[0].Args; !slices.Contains(args, fmt.Sprintf("--drain-timeout=%.fs", drain.Seconds())) || time.Duration(worker.Grace)*time.Second < drain+afterDrain {
		t.Errorf("a stop has %d s, for the arguments %q", worker.Grace, args)
	}
	_, addr := node.start(t, pods["Deployment"])
	process, _ := node.start(t, worker)
	kafka := testenv.StartEmbeddedKafka(t)
	expectDelivery(t, kafka.Kafka, kafka.Addrs[0], "MILLRACE_SERVER=https://"+addr, "MILLRACE_TLS_CA="+ca, "MILLRACE_TOKEN="+testenv.AdminToken)
	process.Stop(t)
}
