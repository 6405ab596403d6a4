package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/wait"
)

const (
	firstPayments = 5
	paymentGap    = 5 * time.Second
)

// Server is the Millrace that the sample uses, through its public API.
type Server struct {
	Conn       *grpc.ClientConn
	Token, URL string
	// Program is how the user calls millrace.
	Program string
}

// Run defines the subscription and publishes payments until ctx ends.
func (s *Sample) Run(ctx context.Context, server Server) error {
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+server.Token)
	dev, broker := resource.Environment(resource.DefaultEnvironment), s.broker.ListenAddrs()[0]
	if _, err := v1.NewEnvironmentServiceClient(server.Conn).Apply(ctx, &v1.ApplyRequest{Parent: dev.String(), Resources: []*v1.Resource{
		{Id: "main", Kind: &v1.Resource_Connection{Connection: &v1.Connection{Description: "The demo's embedded broker", Brokers: []string{broker}}}},
		{Id: "payment-cases", Kind: &v1.Resource_Subscription{Subscription: &v1.Subscription{
			Description: "Opens a case for each payment", Connection: "main", Topic: topic, Enabled: new(true),
			StartFrom: v1.Subscription_EARLIEST.Enum(), Format: v1.Format_JSON.Enum(),
			Action: &v1.Action{Kind: &v1.Action_Http{Http: &v1.HttpAction{Url: s.targetURL}}},
		}}},
	}}); err != nil && ctx.Err() == nil {
		return fmt.Errorf("defining the sample subscription: %w", err)
	}
	s.printf("Millrace is at %s, and an embedded Kafka broker at %s.\n"+
		"The subscription \"payment-cases\" sends each message of the topic %q to %s:\n\n", server.URL, broker, topic, s.targetURL)

	publisher := v1.NewPublishServiceClient(server.Conn)
	for n := 1; ctx.Err() == nil; n++ {
		response, err := publisher.PublishEvent(ctx, payment(dev.Sibling(resource.Connections, "main"), n))
		if !response.GetSuccess() && ctx.Err() == nil {
			s.printf("  a sample payment was not published: %s%s\n", response.GetError(), status.Convert(err).Message())
		}
		arrived := s.arrived
		if n > firstPayments {
			arrived = nil
		}
		select {
		case <-ctx.Done():
		case <-arrived:
		case <-time.After(paymentGap):
		}
		if n == firstPayments {
			s.printf("%s", strings.ReplaceAll(whatNext, "millrace ", server.Program+" "))
			wait.For(ctx, paymentGap)
		}
	}
	return nil
}

func payment(connection resource.Name, n int) *v1.PublishEventRequest {
	customers := []string{"ada", "bo", "chen", "dara", "eli"}
	customer := customers[n%len(customers)]
	return &v1.PublishEventRequest{
		Connection: connection.String(), Topic: topic, MessageKey: &v1.PublishEventRequest_Key{Key: customer},
		Content: &v1.PublishEventRequest_Body{Body: fmt.Sprintf(`{"id":"pay-%d","customer":%q,"amount":%d}`, n, customer, 20+n*577%1900)},
	}
}

const whatNext = `
Try these in another terminal:

  millrace get subscriptions
  millrace describe subscription payment-cases
  millrace publish main payments '{"id":"mine","amount":42}' --key me
  millrace disable payment-cases     # payments wait in Kafka
  millrace enable payment-cases      # and arrive, in order

A new payment follows every 5 s. Ctrl-C stops the demo.

`
