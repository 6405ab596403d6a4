//go:build integration

// Package interop_test checks Millrace's bytes, in both directions, against implementations that share no code with it.
//
// Each peer holds the same values in its own types. It gets what Millrace published, fails unless
// that reads as those values, and prints what it writes for them, which Millrace then consumes.
package interop_test

import (
	"bytes"
	"encoding/hex"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, command.Main) }

type rig struct {
	*testenv.Client
	t     *testing.T
	kafka *testenv.EmbeddedKafka
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{testenv.StartStandalone(t).Client(t), t, testenv.StartEmbeddedKafka(t)}
}

// published returns, in hex, the value that Millrace writes for a body through the connection "writer".
func (r *rig) published(topic string, format v1.Format_Value, ref *v1.SchemaRef, body string) string {
	r.t.Helper()
	r.kafka.CreateTopic(r.t, topic, 1)
	response, err := r.PublishEvent(r.t.Context(), &v1.PublishEventRequest{
		Connection: testenv.ConnectionName("writer"), Topic: topic, BodyFormat: format, Schema: ref, Content: &v1.PublishEventRequest_Body{Body: body},
	})
	if !response.GetSuccess() {
		r.t.Fatalf("publish to %s: %v, %v", topic, response, err)
	}
	return hex.EncodeToString(r.kafka.Read(r.t, topic)[0].Value)
}

// expectConsumed has Millrace read a value, given in hex, through the connection "reader".
func (r *rig) expectConsumed(topic string, format v1.Format_Value, ref *v1.SchemaRef, digits, want string) {
	r.t.Helper()
	value, err := hex.DecodeString(digits)
	testenv.Must(r.t, "read the peer's output", err)
	r.kafka.CreateTopic(r.t, topic, 1)
	r.kafka.ProduceValues(r.t, topic, string(value))
	target := testenv.StartTarget(r.t)
	sub := testenv.Forward("reader", topic, target.URL)
	sub.Format, sub.Schema = &format, ref
	r.Define(r.t, testenv.Subscription(topic, sub))
	r.kafka.WaitCommitted(r.t, "millrace.dev."+topic, topic)
	if letters := r.kafka.Read(r.t, "millrace.dlq.dev."+topic); len(letters) > 0 {
		r.t.Errorf("%s became a dead letter: %q", topic, letters[0].Headers)
	} else if got := string(target.Wait(r.t, 1)[0].Body); got != want {
		r.t.Errorf("%s:\n got %s\nwant %s", topic, got, want)
	}
}

// run returns the words that a program prints.
func run(t *testing.T, program string, args ...string) []string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &complaints)
	}
	return strings.Fields(string(output))
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	return string(testenv.ReadFile(t, filepath.Join("testdata", name)))
}
