//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net/rpc"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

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
	if systems.has(millrace) {
		f, worker := newFeed(t, b, backlogLoad), startCluster(t, b, 1).workers[0]
		publish := publishEvent(t, worker.server.Client(t), f.topic)
		// The worker learns of the connection a moment after it is saved.
		testenv.Eventually(t, "a first event", func() error { return publish(nil, []byte("{}")) })
		enter(millrace, "dataplane with default flags; JSON, checked; one gRPC connection from the harness", f, worker, func(calls Calls) Result {
			r, err := calls.run(publish)
			testenv.Must(t, "publish", err)
			return r
		})
	}
	s := contest(t, entrants).report()
	atLeast("rate with 256 callers / the bare producer's", s.of(label(millrace, inFlight), rate)/s.of(label(bareProducer, inFlight), rate), 0.5)
	atMost("ms that a lone call's p50 is above the bare producer's", s.of(label(millrace, 1), p50)-s.of(label(bareProducer, 1), p50), 1)
}

func publishEvent(t *testing.T, client *testenv.Client, topic string) func(key, body []byte) error {
	ctx, connection := t.Context(), testenv.ConnectionName(connectionID)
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
