//go:build integration

package kafka_test

import (
	"bytes"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// codecs has the target reject everything, since only a dead letter shows a key and headers raw.
func (c *cluster) codecs(t *testing.T) {
	r := c.route(t)
	c.kafka.CreateTopic(t, r.name, 1)
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		record := &kgo.Record{
			Topic: r.name,
			Key:   append([]byte{byte(i)}, everyByte...),
			// It repeats, because the producer sends as it is what compression does not shrink.
			Value: bytes.Repeat(everyByte, 40+i),
			Headers: []kgo.RecordHeader{
				{Key: "binary", Value: everyByte}, {Key: "binary", Value: []byte{}}, {Key: "binary"}, {Key: "ключ", Value: []byte("\r\n")},
			},
		}
		producer := c.kafka.Client(t, kgo.ProducerBatchCompression(codec))
		testenv.Must(t, "produce", producer.ProduceSync(t.Context(), record).FirstErr())
	}

	r.target.Answer(testenv.Always(http.StatusBadRequest))
	r.spec.Format = millracev1.Format_BYTES.Enum()
	r.apply(t)
	r.drain(t)

	deliveries, letters := r.target.Deliveries(), c.kafka.Read(t, r.deadLetters())
	if len(deliveries) != len(codecs) || len(letters) != len(codecs) {
		t.Fatalf("%d deliveries and %d dead letters, want %d of each", len(deliveries), len(letters), len(codecs))
	}
	for codec, record := range c.kafka.Read(t, r.name) {
		if got := int(record.Attrs.CompressionType()); got != codec {
			t.Errorf("the log has codec %d where the test meant %d", got, codec)
		}
		if !bytes.Equal(deliveries[codec].Body, record.Value) {
			t.Errorf("codec %d: the target received %s, want %s", codec, describeBytes(deliveries[codec].Body), describeBytes(record.Value))
		}
		expectDeadLetter(t, letters, record)
	}
}

func (c *cluster) hugeDeadLetter(t *testing.T) {
	for name, limit := range map[string]struct {
		configs []string
		size    int
	}{
		// The default limit is 1,048,588 bytes for a batch, of which its framing takes about 80.
		"just-under-the-default-limit": {size: 1_048_490},
		"under-a-raised-limit":         {size: 5 << 20, configs: []string{"max.message.bytes", "5243000"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.route(t)
			c.kafka.CreateTopic(t, r.name, 1, limit.configs...)
			record := &kgo.Record{Topic: r.name, Key: []byte("huge"), Value: noise(limit.size)}
			producer := c.kafka.Client(t, kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
			testenv.Must(t, "produce", producer.ProduceSync(t.Context(), record).FirstErr())

			r.target.Answer(testenv.Always(http.StatusRequestEntityTooLarge))
			r.spec.Format = millracev1.Format_BYTES.Enum()
			r.apply(t)
			r.drain(t)
			expectDeadLetter(t, c.kafka.Read(t, r.deadLetters()), record)

			described, err := c.kafka.Admin.DescribeTopicConfigs(t.Context(), r.deadLetters())
			testenv.Must(t, "describe the dead-letter topic", err)
			configs := map[string]string{}
			for _, config := range described[0].Configs {
				configs[config.Key] = config.MaybeValue()
			}
			for key, want := range map[string]string{"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"} {
				if configs[key] != want {
					t.Errorf("the dead-letter topic has %s=%s, want %s", key, configs[key], want)
				}
			}
		})
	}
}

func expectDeadLetter(t *testing.T, letters []*kgo.Record, original *kgo.Record) {
	t.Helper()
	i := slices.IndexFunc(letters, func(letter *kgo.Record) bool { return bytes.Equal(letter.Key, original.Key) })
	if i < 0 {
		t.Fatalf("none of %d dead letters has the key of offset %d", len(letters), original.Offset)
	}
	letter := letters[i]
	if !bytes.Equal(letter.Value, original.Value) {
		t.Errorf("the dead letter holds %s, want %s", describeBytes(letter.Value), describeBytes(original.Value))
	}
	// DeepEqual tells a null header from an empty one.
	if n := len(original.Headers); len(letter.Headers) <= n || n > 0 && !reflect.DeepEqual(letter.Headers[:n], original.Headers) {
		t.Errorf("the dead letter has the headers %q, want %q and then its origin", letter.Headers, original.Headers)
	}
}
