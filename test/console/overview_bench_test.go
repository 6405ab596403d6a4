package console

import (
	"fmt"
	"net/http"
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// BenchmarkOverview asks for the overview of 1,000 running subscriptions, each with a history.
func BenchmarkOverview(b *testing.B) {
	const subscriptions = 1000
	kafka, target, server := testenv.StartEmbeddedKafka(b), testenv.StartTarget(b), testenv.StartStandalone(b)
	kafka.CreateTopic(b, "payments", 1)
	kafka.ProduceValues(b, "payments", "hello")
	resources := []*v1.Resource{testenv.Connection("main", kafka.Addrs...)}
	for i := range subscriptions {
		resources = append(resources, testenv.Subscription(fmt.Sprint("cases-", i), testenv.Forward("main", "payments", target.URL)))
	}
	server.Client(b).Define(b, resources...)
	target.Wait(b, subscriptions)
	v := signedInVisitor(b, server, testenv.AdminToken)
	for name, path := range map[string]string{"all": "/env/dev", "search": "/env/dev?q=cases-999"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(v.get(path).is(http.StatusOK, "of 1,000").body)), "B/page")
			}
		})
	}
}
