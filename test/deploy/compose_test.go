//go:build integration

package deploy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/testenv"
)

type service struct {
	Command     []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Deploy struct{ Replicas int }
	Grace  string `json:"stop_grace_period"`
}

func (s service) start(t *testing.T, etcd string) (*testenv.Process, string) {
	addr := testenv.FreeAddr(t)
	cmd := testenv.Command{Args: replaced(s.Command, "etcd:2379", etcd, "0.0.0.0:7700", addr)}
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd.Start(t, answers("http://"+addr+"/readyz", nil)), "http://" + addr
}

func TestTheComposeFile(t *testing.T) {
	t.Parallel()
	config := func(variables ...string) *exec.Cmd {
		cmd := exec.Command("docker-compose", "--file", root+"/deploy/compose.yaml", "--env-file", os.DevNull, "config", "--format", "json")
		cmd.Env = append([]string{"HOME=" + t.TempDir()}, variables...)
		return cmd
	}
	if said, err := config().CombinedOutput(); err == nil || !strings.Contains(string(said), "openssl rand") {
		t.Errorf("with no credentials: %v, %s", err, said)
	}
	var project struct{ Services map[string]service }
	testenv.Must(t, "reading the project", json.Unmarshal([]byte(output(t, config(testenv.Credentials()...))), &project))
	for name, s := range project.Services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s has no TLS, and publishes a port on %q", name, port.HostIP)
			}
		}
	}

	// This is etcd's own main, at the version that go.mod and the image have.
	etcd, program := testenv.FreeAddr(t), filepath.Join(t.TempDir(), "etcd")
	output(t, exec.Command("go", "build", "-o", program, "go.etcd.io/etcd/server/v3"))
	args := replaced(project.Services["etcd"].Command[1:],
		"/var/lib/etcd", t.TempDir(), "0.0.0.0:2379", etcd, "etcd:2379", etcd, "127.0.0.1:2380", testenv.FreeAddr(t))
	testenv.StartProcess(t, "etcd", func() *exec.Cmd { return exec.Command(program, args...) }, answers("http://"+etcd+"/health", nil))

	// Kafka's image turns each KAFKA_ variable into a property.
	inside, host, properties := testenv.FreeAddr(t), testenv.FreeAddr(t), map[string]string{}
	places := strings.NewReplacer("0.0.0.0:19092", inside, "kafka:19092", inside, "0.0.0.0:9092", host, "127.0.0.1:9092", host,
		"127.0.0.1:9093", testenv.FreeAddr(t), "/var/lib/kafka/data", t.TempDir())
	for name, value := range project.Services["kafka"].Environment {
		properties[strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, "KAFKA_"), "_", "."))] = places.Replace(value)
	}
	kafka := testenv.StartApacheKafka(t, testenv.KafkaOptions{Properties: properties, Addr: host})

	_, url := project.Services["controlplane"].start(t, etcd)
	worker := project.Services["worker"]
	if grace, err := time.ParseDuration(worker.Grace); err != nil || grace < defaultDrain(t)+afterDrain {
		t.Errorf("a stop has %s (%v), which is too short for the drain", grace, err)
	}
	for range worker.Deploy.Replicas {
		process, _ := worker.start(t, etcd)
		defer process.Stop(t)
	}
	expectDelivery(t, kafka.Kafka, inside, "MILLRACE_SERVER="+url, "MILLRACE_TOKEN="+testenv.AdminToken)
}
