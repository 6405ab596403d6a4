package serve

import (
	"context"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/millrace-io/millrace/internal/build"
)

// callMetrics have bounded labels, since gRPC answers an unknown method before any interceptor.
type callMetrics struct {
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

// registerMetrics adds those that every server has.
func registerMetrics(config Config) callMetrics {
	with := promauto.With(config.Metrics)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "millrace_build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": build.Version(), "goversion": runtime.Version()},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "millrace_ready", Help: "1 while /readyz answers 200."}, func() float64 {
		if config.Ready(context.Background()) != nil {
			return 0
		}
		return 1
	})
	return callMetrics{
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "millrace_api_calls_total", Help: "Calls of the API, over gRPC and REST, by gRPC status.",
		}, []string{"method", "code"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "millrace_api_call_seconds", Help: "How long calls of the API take.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"method"}),
	}
}

// observe counts the calls of the public API, and lets them see Stopping.
func (s *Server) observe(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !strings.HasPrefix(info.FullMethod, "/millrace.v1.") {
		return handler(ctx, request)
	}
	began, method := time.Now(), path.Base(info.FullMethod)
	response, err := handler(context.WithValue(ctx, stoppingKey{}, s.stopping), request)
	s.metrics.calls.WithLabelValues(method, status.Code(err).String()).Inc()
	s.metrics.seconds.WithLabelValues(method).Observe(time.Since(began).Seconds())
	return response, err
}
