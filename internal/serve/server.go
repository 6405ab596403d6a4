// Package serve puts gRPC, REST, health and metrics on one port, behind one check of tokens.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/soheilhy/cmux"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/millrace-io/millrace/internal/access"
	"github.com/millrace-io/millrace/internal/dial"
)

const (
	// MaxRequest bounds a request, in its gRPC form.
	MaxRequest = 32 << 20

	callWorkers   = 512
	headerTimeout = 10 * time.Second
	// stopTimeout is how long a stop waits for the calls under way.
	stopTimeout = 5 * time.Second
)

// Config is what a server runs with.
type Config struct {
	Listener net.Listener
	Gate     *access.Gate
	// Ready says why the process should get no traffic.
	Ready       func(context.Context) error
	Metrics     *prometheus.Registry
	Interceptor grpc.UnaryServerInterceptor
	Log         *slog.Logger
}

// Server is one port. Register services and routes before Serve.
type Server struct {
	GRPC   *grpc.Server
	Routes *runtime.ServeMux
	// Pages has the paths that are not the API's. They check their own callers.
	Pages *http.ServeMux
	// Self reaches GRPC from inside the process. REST goes through it, and so through the same interceptors.
	Self *grpc.ClientConn

	config   Config
	inside   *bufconn.Listener
	metrics  callMetrics
	stopping chan struct{}
}

// New prepares a server.
func New(config Config) (*Server, error) {
	s := &Server{
		config: config, inside: bufconn.Listen(1 << 20), Routes: newRoutes(), Pages: http.NewServeMux(),
		metrics: registerMetrics(config), stopping: make(chan struct{}),
	}
	recovered := recovery.WithRecoveryHandler(func(cause any) error {
		config.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "internal error; see the server's log")
	})
	underWay := &publishes{loads: map[route]load{}}
	s.GRPC = grpc.NewServer(
		grpc.MaxRecvMsgSize(MaxRequest),
		grpc.ForceServerCodecV2(newCountingCodec()),
		grpc.WaitForHandlers(true),
		// A new goroutine for each call spends a sixth of a publish on growing its stack.
		grpc.NumStreamWorkers(callWorkers),
		// Fixed windows spare the pings by which gRPC would size them.
		grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(8<<20),
		grpc.ChainUnaryInterceptor(s.observe, recovery.UnaryServerInterceptor(recovered), config.Gate.Unary, underWay.admit, config.Interceptor),
		grpc.ChainStreamInterceptor(recovery.StreamServerInterceptor(recovered), config.Gate.Stream))
	reflection.Register(s.GRPC)
	healthv1.RegisterHealthServer(s.GRPC, health{ready: config.Ready})

	var err error
	s.Self, err = grpc.NewClient("passthrough:///self",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.inside.DialContext(ctx) }),
		grpc.WithUnaryInterceptor(checkSize),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(dial.MaxAnswer)))
	if err != nil {
		return nil, fmt.Errorf("connecting the gateway: %w", err)
	}
	return s, nil
}

// Serve serves until ctx ends, and then lets the calls under way finish for a while.
func (s *Server) Serve(ctx context.Context) error {
	mux := cmux.New(s.config.Listener)
	mux.SetReadTimeout(headerTimeout)
	grpcListener, httpListener := mux.Match(cmux.HTTP2()), mux.Match(cmux.Any())
	web := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: headerTimeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}

	// The first to end gives the cause. The others then report only that their listener has closed.
	serving, fail := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { fail(mux.Serve()) })
	wg.Go(func() { fail(s.GRPC.Serve(grpcListener)) })
	wg.Go(func() { fail(s.GRPC.Serve(s.inside)) })
	wg.Go(func() { fail(web.Serve(httpListener)) })
	<-serving.Done()
	fail(nil)
	close(s.stopping)

	force := time.AfterFunc(stopTimeout, func() {
		s.GRPC.Stop()
		_ = web.Close()
	})
	defer force.Stop()
	mux.Close()
	// REST first, for its calls go through gRPC.
	_ = web.Shutdown(context.WithoutCancel(ctx))
	s.GRPC.GracefulStop()
	_ = s.Self.Close()
	wg.Wait()
	if cause := context.Cause(serving); !errors.Is(cause, context.Cause(ctx)) {
		return fmt.Errorf("serving: %w", cause)
	}
	return nil
}

type health struct {
	healthv1.UnimplementedHealthServer
	ready func(context.Context) error
}

func (h health) Check(ctx context.Context, _ *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	response := &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVING}
	if h.ready(ctx) != nil {
		response.Status = healthv1.HealthCheckResponse_NOT_SERVING
	}
	return response, nil
}
