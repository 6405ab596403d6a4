//go:build bench

package bench

import (
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	millraceOff   = "millrace-off"
	millraceDebug = "millrace-debug"
)

func tracesCase(t *testing.T, b broker) {
	heading(b, "traces: the backlog at the default trace levels, with all off, and with all at DEBUG")
	var entrants []*entrant
	for _, br := range []bridge{build{}.bridge(millrace, nil), tracedBridge(millraceOff, v1.Trace_OFF), tracedBridge(millraceDebug, v1.Trace_DEBUG)} {
		if systems.has(br.name) {
			entrants = append(entrants, br.enter(t, b, backlogLoad))
		}
	}
	s := contest(t, entrants).report()
	atLeast("rate / the rate with all levels off", s.of(millrace, rate)/s.of(millraceOff, rate), 0.95)
}

func tracedBridge(name string, level v1.Trace_Level) bridge {
	return bridge{name: name, settings: "as millrace, with all trace levels at " + level.String(), ordered: true, start: func(t *testing.T, f *feed, url string) process {
		c := startCluster(t, f.broker, 1)
		_, err := v1.NewTraceServiceClient(c.Conn).SetTraceLevels(t.Context(), &v1.SetTraceLevelsRequest{
			Name: testenv.Dev, Levels: &v1.CategoryLevels{Consumer: level, Action: level, Publish: level, Cluster: level},
		})
		testenv.Must(t, "set the trace levels", err)
		c.Define(t, testenv.Subscription(f.topic, forward(f.topic, url)))
		c.WaitState(t, f.topic, v1.SubscriptionStatus_RUNNING)
		return c.workers[0]
	}}
}
