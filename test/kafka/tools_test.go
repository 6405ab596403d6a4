//go:build integration

package kafka_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// consoleProducer is the main job, with Kafka's own tools at both ends.
func (c *cluster) consoleProducer(t *testing.T) {
	const messages, partitions = 10_000, 6
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, partitions)
	apply := c.control.Command("apply", "-f", "-")
	apply.Stdin = fmt.Sprintf(`
kind: Subscription
id: %[1]s
connection: main
topic: %[1]s
enabled: true
format: JSON
maxConcurrency: 6
action:
  http: {url: %[2]q}
`, r.name, r.target.URL)
	if result := apply.Run(t); result.ExitCode != 0 {
		t.Fatalf("apply: %+v", result)
	}

	var lines strings.Builder
	for n := range messages {
		fmt.Fprintf(&lines, "account-%d\t{\"n\":%d}\n", n%500, n)
	}
	c.kafka.Run(t, testenv.ConsoleProducer, lines.String(), "--topic", r.name, "--reader-property", "parse.key=true")
	r.target.Wait(t, messages)
	status := r.drain(t)

	deliveries := r.target.Deliveries()
	if len(deliveries) != messages {
		t.Fatalf("the target received %d messages, want %d", len(deliveries), messages)
	}
	// A stable sort keeps each partition's order of arrival, which must be that of the log.
	deliveries = slices.Clone(deliveries)
	slices.SortStableFunc(deliveries, func(a, b testenv.Delivery) int { return int(a.Partition - b.Partition) })
	records := c.kafka.WaitRecords(t, r.name, messages)
	for i, record := range records {
		const form = "partition %d, offset %d, key %s: %s"
		d := deliveries[i]
		got, want := fmt.Sprintf(form, d.Partition, d.Offset, d.Key, d.Body), fmt.Sprintf(form, record.Partition, record.Offset, record.Key, record.Value)
		if got != want {
			t.Fatalf("the target received %s, where the log has %s", got, want)
		}
	}
	for _, worker := range c.workers {
		if held := testenv.Owners(status)[c.api.WorkerID(t, worker)]; len(held) != partitions/2 {
			t.Errorf("the worker at %s holds the partitions %v, want half of them", worker.Addr, held)
		}
	}

	table := c.kafka.Run(t, testenv.ConsumerGroups, "", "--describe", "--group", r.group())
	var lags []string
	for line := range strings.Lines(table) {
		// GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG
		if row := strings.Fields(line); len(row) >= 6 && row[0] == r.group() {
			lags = append(lags, row[5])
		}
	}
	if !slices.Equal(lags, slices.Repeat([]string{"0"}, partitions)) {
		t.Errorf("kafka-consumer-groups does not show a lag of 0 for each partition:\n%s", table)
	}
}

func (c *cluster) publish(t *testing.T) {
	const topic = "published"
	c.kafka.CreateTopic(t, topic, 3)

	overGRPC := event(topic, `{"over":"grpc"}`)
	overGRPC.MessageKey = &millracev1.PublishEventRequest_Key{Key: "first"}
	overGRPC.Partition = new(int32(0))
	overGRPC.Headers = []*millracev1.PublishEventRequest_Header{
		{Key: "trace", Content: &millracev1.PublishEventRequest_Header_Value{Value: "abc"}},
	}
	if response := mustPublish(t, c.api, overGRPC); response.GetPartition().GetValue() != 0 || response.GetOffset() == nil {
		t.Errorf("gRPC answers %v, want partition 0 and an offset", response)
	}

	status, body := c.api.REST(t, http.MethodPost, "/v1/"+testenv.ConnectionName(connection)+":publish",
		`{"topic": "published", "body": "over REST", "bodyFormat": "TEXT", "key": "second", "partition": 2}`)
	var answer struct {
		Success   bool
		Partition int32
	}
	if err := json.Unmarshal([]byte(body), &answer); err != nil || status != http.StatusOK || !answer.Success || answer.Partition != 2 {
		t.Fatalf("REST answers %d %s, want a success in partition 2", status, body)
	}

	output := c.kafka.Run(t, testenv.ConsoleConsumer, "", "--topic", topic, "--from-beginning", "--max-messages", "2",
		"--formatter-property", "print.key=true", "--formatter-property", "print.partition=true", "--formatter-property", "print.headers=true")
	for _, want := range []string{"Partition:0\ttrace:abc\tfirst\t{\"over\":\"grpc\"}\n", "Partition:2\tNO_HEADERS\tsecond\tover REST\n"} {
		if !strings.Contains(output, want) {
			t.Errorf("the console consumer printed %q, without %q", output, want)
		}
	}
}

func (c *cluster) keyRouting(t *testing.T) {
	const topic = "routed"
	// Not a power of two, where a wrong way to drop the hash's sign would go unseen.
	c.kafka.CreateTopic(t, topic, 7)
	keys := []string{"", " ", "ü", "支払い", "🙂"}
	for n := range 100 {
		// murmur2 treats each length modulo 4 apart.
		keys = append(keys, strings.Repeat("k", n%8)+strconv.Itoa(n))
	}
	c.kafka.Run(t, testenv.ConsoleProducer, strings.Join(keys, "\tjava\n")+"\tjava\n", "--topic", topic, "--reader-property", "parse.key=true")

	// Straight to a worker, which serves publishers too.
	worker := c.workers[0].Client(t)
	for _, record := range c.kafka.WaitRecords(t, topic, len(keys)) {
		request := event(topic, "{}")
		request.MessageKey = &millracev1.PublishEventRequest_Key{Key: string(record.Key)}
		if got := mustPublish(t, worker, request).GetPartition().GetValue(); got != record.Partition {
			t.Errorf("the key %q went to partition %d, and from Kafka's producer to %d", record.Key, got, record.Partition)
		}
	}
}

func (c *cluster) outsideReset(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(0, 10)...)
	r.apply(t)
	want := testenv.Numbers(0, 10)
	r.expect(t, want...)

	resetTo := func(offset string) {
		c.kafka.Run(t, testenv.ConsumerGroups, "", "--group", r.group(), "--topic", r.name, "--reset-offsets", "--to-offset", offset, "--execute")
	}
	c.api.Disable(t, r.name)
	resetTo("7")
	c.api.Enable(t, r.name)
	want = append(want, testenv.Numbers(7, 10)...)
	r.expect(t, want...)
	r.waitNotice(t, "outside")
	if deliveries := r.target.Deliveries(); deliveries[7].ID == deliveries[10].ID {
		t.Errorf("offset 7 has the Idempotency-Key %s after the reset too, so a target would drop the replay", deliveries[7].ID)
	}

	c.api.Disable(t, r.name)
	c.kafka.ProduceValues(t, r.name, testenv.Numbers(10, 20)...)
	resetTo("18")
	c.api.Enable(t, r.name)
	r.expect(t, append(want, "18", "19")...)
}
