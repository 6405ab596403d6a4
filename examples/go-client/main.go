// This program publishes one event over gRPC, through the connection "main" of the environment "dev".
// It reads MILLRACE_SERVER and MILLRACE_TOKEN.
//
//	go run ./examples/go-client payments account-7 '{"amount": 1200}'
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// errUnknown is the one failure after which publishing again could write the event twice.
var errUnknown = errors.New("perhaps written")

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: go-client TOPIC KEY BODY")
	}
	if err := publish(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func publish(topic, key, body string) error {
	server, err := url.Parse(os.Getenv("MILLRACE_SERVER"))
	if err != nil || server.Host == "" {
		return errors.New("set MILLRACE_SERVER to the server's URL")
	}
	security := credentials.NewTLS(nil)
	if server.Scheme == "http" {
		security = insecure.NewCredentials()
	}
	// A real program keeps this connection, and shares it among its goroutines.
	conn, err := grpc.NewClient(server.Host, grpc.WithTransportCredentials(security))
	if err != nil {
		return err
	}
	defer conn.Close()

	// The server retries by itself, and answers just before the deadline.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("MILLRACE_TOKEN"))
	response, err := millracev1.NewPublishServiceClient(conn).PublishEvent(ctx, &millracev1.PublishEventRequest{
		Connection: "environments/dev/connections/main",
		Topic:      topic,
		MessageKey: &millracev1.PublishEventRequest_Key{Key: key},
		Content:    &millracev1.PublishEventRequest_Body{Body: body},
	})
	switch code := status.Code(err); {
	case code == codes.Unauthenticated || code == codes.PermissionDenied:
		return fmt.Errorf("not written: %w", err)
	case err != nil: // It may be only the answer that was lost.
		return fmt.Errorf("%w: %w", errUnknown, err)
	case response.GetErrorCode() == millracev1.PublishEventResponse_OUTCOME_UNKNOWN:
		return fmt.Errorf("%w: %s", errUnknown, response.GetError())
	case !response.GetSuccess():
		return fmt.Errorf("not written: %s: %s", response.GetErrorCode(), response.GetError())
	}
	fmt.Printf("written to partition %d at offset %d\n", response.GetPartition().GetValue(), response.GetOffset().GetValue())
	return nil
}
