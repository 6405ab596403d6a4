package e2e_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestAConnectionTestNamesTheStepThatFailed(t *testing.T) {
	r := standalone(t, 1)
	r.expectREST("POST", "/connections/main:test", "", 200, `"success":true`, `"address":"`+r.kafka.Addrs[0])

	misadvertised := testenv.StartEmbeddedKafka(t)
	misadvertised.Fake.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		misadvertised.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 7, Host: "127.0.0.1", Port: 1}}
		return response, nil, true
	})
	for step, broker := range map[v1.Check_Step]string{
		// The resolver refuses an empty label without asking any server.
		v1.Check_NAME:               "no..such:9092",
		v1.Check_TCP:                testenv.FreeAddr(t),
		v1.Check_PROTOCOL:           strings.TrimPrefix(r.target.URL, "http://"),
		v1.Check_ADVERTISED_ADDRESS: misadvertised.Addrs[0],
	} {
		got, err := r.TestConnection(t.Context(), &v1.TestConnectionRequest{Name: testenv.ConnectionName("unsaved"), Connection: &v1.Connection{Brokers: []string{broker}}})
		if got.GetSuccess() || got.GetFailedStep() != step || got.GetError() == "" {
			t.Errorf("%s gives %v, %v; want a failure at %v", broker, got, err, step)
		}
	}
}
