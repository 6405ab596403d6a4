package fetch

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"sort"
	"time"

	"github.com/IBM/sarama"

	"github.com/millrace-io/millrace/dataplane/event"
)

// block is what one response holds for one partition: the committed messages among the
// offsets from..next-1. Their bytes still point into the response.
type block struct {
	messages        []event.Message
	from, next, end int64
	// high is the high watermark, which is past the end while a transaction is open.
	high int64
}

func (b *block) search(offset int64) int {
	return sort.Search(len(b.messages), func(i int) bool { return b.messages[i].Offset >= offset })
}

// read fills b, leaving out transaction markers and what aborted transactions wrote.
func (b *block) read(raw *sarama.FetchResponseBlock, partition int32, from int64) {
	clear(b.messages)
	*b = block{messages: b.messages[:0], from: from, next: from, end: raw.LastStableOffset, high: raw.HighWaterMarkOffset}
	if b.end < 0 {
		b.end = raw.HighWaterMarkOffset
	}
	if len(raw.RecordsSet) == 0 {
		b.next = max(b.next, pastEmptyBatches(raw))
	}
	pending := slices.SortedFunc(slices.Values(raw.AbortedTransactions), func(a, b *sarama.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{}
	for _, records := range raw.RecordsSet {
		batch := records.RecordBatch
		if batch == nil {
			b.readLegacy(records.MsgSet, partition)
			continue
		}
		if batch.PartialTrailingRecord {
			// Nothing lies between the last whole batch and this one.
			b.next = max(b.next, batch.FirstOffset)
			break
		}
		for ; len(pending) > 0 && pending[0].FirstOffset <= batch.LastOffset(); pending = pending[1:] {
			aborting[pending[0].ProducerID] = true
		}
		switch {
		case batch.Control && isAbortMarker(batch.Records[0]):
			delete(aborting, batch.ProducerID)
		case batch.Control, batch.IsTransactional && aborting[batch.ProducerID]:
		default:
			b.readBatch(batch, partition)
		}
		// Compaction may have removed the batch's last records.
		b.next = max(b.next, batch.LastOffset()+1)
	}
}

func isAbortMarker(r *sarama.Record) bool {
	return len(r.Key) >= 4 && sarama.ControlRecordType(binary.BigEndian.Uint16(r.Key[2:])) == sarama.ControlRecordAbort
}

func (b *block) readBatch(batch *sarama.RecordBatch, partition int32) {
	for _, r := range batch.Records {
		m := event.Message{
			Partition: partition, Offset: batch.FirstOffset + r.OffsetDelta, Key: r.Key, Value: r.Value,
			Timestamp: millis(batch.FirstTimestamp, r.TimestampDelta), LogAppendTime: batch.LogAppendTime,
		}
		if batch.LogAppendTime {
			m.Timestamp = millis(batch.MaxTimestamp, 0)
		}
		for _, h := range r.Headers {
			m.Headers = append(m.Headers, event.Header{Key: h.Key, Value: h.Value})
		}
		b.messages = append(b.messages, m)
	}
}

// readLegacy reads the formats from before Kafka 0.11, which old logs may still hold.
func (b *block) readLegacy(set *sarama.MessageSet, partition int32) {
	for _, wrapper := range set.Messages {
		inner := wrapper.Messages()
		for _, m := range inner {
			offset, timestamp := m.Offset, m.Msg.Timestamp
			if wrapper.Msg.Version >= 1 {
				// Inner offsets are relative, and the wrapper has that of the last.
				offset += wrapper.Offset - inner[len(inner)-1].Offset
			}
			if wrapper.Msg.LogAppendTime {
				timestamp = wrapper.Msg.Timestamp
			}
			b.messages = append(b.messages, event.Message{
				Partition: partition, Offset: offset, Key: m.Msg.Key, Value: m.Msg.Value,
				Timestamp: millis(timestamp, 0), LogAppendTime: wrapper.Msg.LogAppendTime,
			})
			b.next = max(b.next, offset+1)
		}
	}
}

func millis(t time.Time, delta time.Duration) int64 {
	if t.IsZero() {
		return -1
	}
	return t.Add(delta).UnixMilli()
}

// pastEmptyBatches returns the offset after batches that compaction has emptied, or 0.
// sarama drops such batches and keeps that offset to itself. Without it the reader would ask
// for the same batch for ever, and guessing it could skip a message. A test pins the field.
func pastEmptyBatches(raw *sarama.FetchResponseBlock) int64 {
	next := reflect.ValueOf(raw).Elem().FieldByName("recordsNextOffset")
	if next.IsNil() {
		return 0
	}
	return next.Elem().Int()
}
