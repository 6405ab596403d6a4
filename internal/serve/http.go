package serve

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/millrace-io/millrace/gen/openapi"
	"github.com/millrace-io/millrace/internal/filter"
)

// maxBody leaves room for a request of the largest size in base64.
const maxBody = MaxRequest * 3 / 2

// Unset fields are written out, so that "success": false is seen. A misspelt field is an error.
var marshaler = &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitUnpopulated: true}}

// exactFilters keeps the digits of a filter's numbers, which protobuf's JSON parser would round to doubles.
type exactFilters struct{ *runtime.JSONPb }

func (m exactFilters) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(message any) error {
		body, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		if bytes.Contains(body, []byte(`"filter"`)) {
			body = filter.KeepExact(body)
		}
		return m.JSONPb.NewDecoder(bytes.NewReader(body)).Decode(message)
	})
}

// quotedValue matches the JSON parser's echo of a field named value, which is what a secret's is called.
var quotedValue = regexp.MustCompile(`(?s)(field value): .*`)

func newRoutes() *runtime.ServeMux {
	return runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, exactFilters{marshaler}),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithErrorHandler(writeError))
}

func writeError(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
	if s := status.Convert(err); s.Code() == codes.InvalidArgument && quotedValue.MatchString(s.Message()) {
		err = status.Error(s.Code(), quotedValue.ReplaceAllString(s.Message(), "$1"))
	}
	runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, err)
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := s.config.Ready(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.config.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openapi.Document)
	})
	api := http.MaxBytesHandler(s.Routes, maxBody)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		// The interceptor checks again. This spares reading and parsing a stranger's body.
		if err := s.admin.check(r.Header.Get("Authorization")); err != nil {
			writeError(runtime.NewServerMetadataContext(r.Context(), runtime.ServerMetadata{}), s.Routes, marshaler, w, r, err)
			return
		}
		api.ServeHTTP(w, r)
	})
	return mux
}
