// Package traceparent reads and writes the W3C trace context, which goes by the same two names in Kafka, HTTP and gRPC.
package traceparent

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"
)

// The names of the headers.
const (
	Parent = "traceparent"
	State  = "tracestate"
)

// maxHeader keeps a message's header from making a target refuse the whole request. The standard asks for 512 bytes.
const maxHeader = 2048

// Headers are a trace context as text. Both are empty where there is none.
type Headers struct{ Parent, State string }

// Parse returns an invalid context for a malformed parent, and leaves out a malformed state.
func (h Headers) Parse() trace.SpanContext {
	if h.Parent == "" || len(h.Parent) > maxHeader {
		return trace.SpanContext{}
	} else if len(h.State) > maxHeader {
		h.State = ""
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), &carrier{h}))
}

// Of returns the headers that carry a context.
func Of(span trace.SpanContext) Headers {
	if !span.IsValid() {
		return Headers{}
	}
	var c carrier
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), &c)
	return c.Headers
}

// Incoming returns the context that a gRPC call came with.
func Incoming(ctx context.Context) trace.SpanContext {
	parents := metadata.ValueFromIncomingContext(ctx, Parent)
	if len(parents) != 1 {
		return trace.SpanContext{}
	}
	return Headers{parents[0], strings.Join(metadata.ValueFromIncomingContext(ctx, State), ",")}.Parse()
}

// AddTo puts the headers into a gRPC call's metadata, unless that has a context already.
func (h Headers) AddTo(md metadata.MD) {
	if h.Parent == "" || md[Parent] != nil || md[State] != nil {
		return
	}
	if md.Set(Parent, h.Parent); h.State != "" {
		md.Set(State, h.State)
	}
}

// carrier spares each message the map of propagation.MapCarrier.
type carrier struct{ Headers }

func (*carrier) Keys() []string { return []string{Parent, State} }

func (c *carrier) Get(key string) string {
	if key == Parent {
		return c.Parent
	}
	return c.State
}

func (c *carrier) Set(key, value string) {
	if key == Parent {
		c.Parent = value
	} else {
		c.State = value
	}
}
