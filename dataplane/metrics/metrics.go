// Package metrics holds a worker's Prometheus metrics.
package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

// Worker is all of one worker's metrics.
type Worker struct {
	deliveries, deadLetters, filtered *prometheus.CounterVec
	runSeconds                        *prometheus.HistogramVec
	publishes                         map[v1.PublishEventResponse_ErrorCode]prometheus.Counter
}

// New registers the metrics. buffered returns the bytes of fetched messages held.
func New(registerer prometheus.Registerer, buffered func() int64) *Worker {
	with := promauto.With(registerer)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "millrace_buffered_bytes", Help: "Bytes of fetched messages that are not done.",
	}, func() float64 { return float64(buffered()) })
	w := &Worker{
		deliveries: with.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_deliveries_total", Help: "Messages handed to an action, by outcome.",
		}, []string{"env", "subscription", "outcome"}),
		deadLetters: with.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_dead_letters_total", Help: "Dead letters written.",
		}, []string{"env", "subscription"}),
		filtered: with.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_filtered_total", Help: "Messages that a filter dropped.",
		}, []string{"env", "subscription"}),
		runSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "millrace_run_seconds", Help: "How long runs take.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"env", "subscription"}),
		publishes: map[v1.PublishEventResponse_ErrorCode]prometheus.Counter{},
	}
	publishes := with.NewCounterVec(prometheus.CounterOpts{
		Name: "millrace_publishes_total", Help: "PublishEvent calls, by result.",
	}, []string{"result"})
	for code, name := range v1.PublishEventResponse_ErrorCode_name {
		if code == 0 {
			name = "success"
		}
		w.publishes[v1.PublishEventResponse_ErrorCode(code)] = publishes.WithLabelValues(strings.ToLower(name))
	}
	return w
}

// Published counts one PublishEvent.
func (w *Worker) Published(response *v1.PublishEventResponse) {
	w.publishes[response.GetErrorCode()].Inc()
}

// Subscription is one subscription's series, looked up once so that counting is cheap.
type Subscription struct {
	deliveries            [v1.Outcome_UNAVAILABLE + 1]prometheus.Counter
	deadLetters, filtered prometheus.Counter
	runSeconds            prometheus.Observer
}

// Subscription returns the series of one subscription.
func (w *Worker) Subscription(name resource.Name) *Subscription {
	s := &Subscription{
		deadLetters: w.deadLetters.WithLabelValues(name.Env, name.ID),
		filtered:    w.filtered.WithLabelValues(name.Env, name.ID),
		runSeconds:  w.runSeconds.WithLabelValues(name.Env, name.ID),
	}
	for kind := v1.Outcome_SUCCEEDED; kind <= v1.Outcome_UNAVAILABLE; kind++ {
		s.deliveries[kind] = w.deliveries.WithLabelValues(name.Env, name.ID, strings.ToLower(kind.String()))
	}
	return s
}

// Forget drops the series of a subscription that has been deleted.
func (w *Worker) Forget(name resource.Name) {
	labels := prometheus.Labels{"env": name.Env, "subscription": name.ID}
	w.deliveries.DeletePartialMatch(labels)
	w.deadLetters.Delete(labels)
	w.filtered.Delete(labels)
	w.runSeconds.Delete(labels)
}

// Ran counts one run, and its messages by outcome.
func (s *Subscription) Ran(byOutcome []int, took time.Duration) {
	for kind, messages := range byOutcome {
		if messages > 0 {
			s.deliveries[kind].Add(float64(messages))
		}
	}
	s.runSeconds.Observe(took.Seconds())
}

// Filtered counts dropped messages.
func (s *Subscription) Filtered(messages int) { s.filtered.Add(float64(messages)) }

// DeadLetter counts one dead letter.
func (s *Subscription) DeadLetter() { s.deadLetters.Inc() }
