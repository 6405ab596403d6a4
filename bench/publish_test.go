//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// Calls is one turn of publishing: each caller waits for its answer before it calls again.
type Calls struct{ Callers, Messages int }

func (c Calls) run(publish func(key, body []byte) error) (Result, error) {
	delays := make([]time.Duration, c.Messages)
	var next atomic.Int64
	var callers errgroup.Group
	start := clock()
	for range c.Callers {
		callers.Go(func() error {
			for seq := int(next.Add(1)) - 1; seq < c.Messages; seq = int(next.Add(1)) - 1 {
				body, sent := newMessage(seq, backlogLoad.keys), clock()
				if err := publish(keyField.in(body), body); err != nil {
					return err
				}
				delays[seq] = clock() - sent
			}
			return nil
		})
	}
	err := callers.Wait()
	r := Result{Messages: c.Messages, Elapsed: clock() - start}
	r.setLatency(delays)
	return r, err
}

// Producer is the bare producer, whose callers run in its own process.
type Producer struct {
	producer sarama.SyncProducer
	topic    string
}

func registerProducer(addr, topic string) error {
	config := sarama.NewConfig()
	config.Version = sarama.V3_6_0_0
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
	config.Net.MaxOpenRequests = 1 // sarama is idempotent with no more.
	producer, err := sarama.NewSyncProducer([]string{addr}, config)
	if err != nil {
		return err
	}
	return rpc.Register(&Producer{producer, topic})
}

func (p *Producer) Publish(calls Calls, r *Result) (err error) {
	*r, err = calls.run(func(key, body []byte) error {
		_, _, err := p.producer.SendMessage(&sarama.ProducerMessage{Topic: p.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(body)})
		return err
	})
	return err
}

// idleService answers at once and writes nothing. No server of this RPC can be faster on the same cores.
type idleService struct {
	v1.UnimplementedPublishServiceServer
}

func (idleService) PublishEvent(context.Context, *v1.PublishEventRequest) (*v1.PublishEventResponse, error) {
	return &v1.PublishEventResponse{Success: true, Partition: wrapperspb.Int32(1), Offset: wrapperspb.Int64(1)}, nil
}

func serveIdle(address string, failed chan<- error) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.NumStreamWorkers(2*inFlight), grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(8<<20))
	v1.RegisterPublishServiceServer(server, idleService{})
	debug.SetGCPercent(800)
	go func() { failed <- server.Serve(listener) }()
	return nil
}

func publishCase(t *testing.T, b broker) {
	heading(b, "publish: PublishEvent at a worker, 8 partitions, 256 callers and one")
	label := func(name string, callers int) string { return fmt.Sprintf("%s x%d", name, callers) }
	var entrants []*entrant
	enter := func(name, settings string, f *feed, p process, publish func(Calls) Result) {
		for _, callers := range []int{inFlight, 1} {
			call := func(n int) func() Result {
				f.trim(t)
				before := f.length(t)
				return func() Result {
					r := publish(Calls{callers, n})
					if written := f.length(t) - before; written != n {
						t.Fatalf("%s wrote %d messages for %d calls", name, written, n)
					}
					return r
				}
			}
			entrants = append(entrants, &entrant{name: label(name, callers), settings: settings, process: p, warm: call, measured: call})
		}
	}
	if systems.has(bareProducer) {
		f := newFeed(t, b, backlogLoad)
		p := startBare(t, bareProducer, f, "")
		client := dialBare(t, p)
		enter(bareProducer, "sarama's SyncProducer, idempotent, acks=all; its CPU includes the callers'", f, p,
			func(calls Calls) Result { return callBare(t, client, "Producer.Publish", calls) })
	}
	for _, v := range builds() {
		if !systems.has(millrace) {
			break
		}
		f, worker := newFeed(t, b, backlogLoad), v.startCluster(t, b, 1).workers[0]
		publish := publishEvent(t, worker.server.Addr, f.topic)
		// The worker learns of the connection a moment after it is saved.
		testenv.Eventually(t, "a first event", func() error { return publish(nil, []byte("{}")) })
		enter(millrace+v.suffix, "dataplane with default flags; JSON, checked; one gRPC connection from the harness", f, worker, func(calls Calls) Result {
			r, err := calls.run(publish)
			testenv.Must(t, "publish", err)
			return r
		})
	}
	if systems.has(bareGRPC) {
		f, address := newFeed(t, b, backlogLoad), testenv.FreeAddr(t)
		p, publish := startBare(t, bareGRPC, f, address), publishEvent(t, address, f.topic)
		call := func(n int) func() Result {
			return func() Result {
				r, err := Calls{inFlight, n}.run(publish)
				testenv.Must(t, "call the idle server", err)
				return r
			}
		}
		entrants = append(entrants, &entrant{
			name: label(bareGRPC, inFlight), settings: "the same callers, and a gRPC server that does nothing; GOGC=800", process: p, warm: call, measured: call,
		})
	}
	s := contest(t, entrants).report()
	atLeast("rate with 256 callers / the bare producer's", s.of(label(millrace, inFlight), rate)/s.of(label(bareProducer, inFlight), rate), 0.5)
	atMost("ms that a lone call's p50 is above the bare producer's", s.of(label(millrace, 1), p50)-s.of(label(bareProducer, 1), p50), 1)
}

func publishEvent(t *testing.T, address, topic string) func(key, body []byte) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(8<<20))
	testenv.Must(t, "dial "+address, err)
	t.Cleanup(func() { _ = conn.Close() })
	client, connection := v1.NewPublishServiceClient(conn), testenv.ConnectionName(connectionID)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+testenv.AdminToken)
	return func(key, body []byte) error {
		response, err := client.PublishEvent(ctx, &v1.PublishEventRequest{
			Connection: connection, Topic: topic,
			Content:    &v1.PublishEventRequest_BodyBytes{BodyBytes: body},
			MessageKey: &v1.PublishEventRequest_KeyBytes{KeyBytes: key},
		})
		if err == nil && !response.GetSuccess() {
			return errors.New(response.GetError())
		}
		return err
	}
}
