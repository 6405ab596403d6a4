//go:build integration

package kafka_test

import (
	"encoding/json"
	"slices"
	"testing"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// nulls follows null and empty through the broker's log, in which only a length tells them apart.
func (c *cluster) nulls(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	empty, tombstone := event(r.name, ""), event(r.name, "")
	empty.BodyFormat = millracev1.Format_TEXT
	tombstone.Content = &millracev1.PublishEventRequest_Tombstone{Tombstone: true}
	tombstone.Headers = []*millracev1.PublishEventRequest_Header{
		{Key: "h", Content: &millracev1.PublishEventRequest_Header_Value{Value: "1"}},
		{Key: "h"},
		{Key: "h", Content: &millracev1.PublishEventRequest_Header_Value{}},
	}
	mustPublish(t, c.api, empty)
	mustPublish(t, c.api, tombstone)
	if records := c.kafka.Read(t, r.name); len(records) != 2 || records[0].Value == nil || len(records[0].Value) > 0 || records[1].Value != nil {
		t.Fatalf("the topic holds %v, want an empty value and a null one", records)
	}

	// A batch shows each event whole.
	r.spec.Batch = new(millracev1.Batch)
	r.apply(t)
	r.drain(t)
	var got []string
	for _, delivery := range r.target.Deliveries() {
		var events []struct{ Value, Headers json.RawMessage }
		testenv.Must(t, "read a batch", json.Unmarshal(delivery.Body, &events))
		for _, e := range events {
			got = append(got, string(e.Value), string(e.Headers))
		}
	}
	if want := []string{`""`, `[]`, `null`, `[{"key":"h","value":"1"},{"key":"h","value":null},{"key":"h","value":""}]`}; !slices.Equal(got, want) {
		t.Errorf("the events have the values and headers %q, want %q", got, want)
	}
}
