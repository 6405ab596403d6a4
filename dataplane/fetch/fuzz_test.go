package fetch

import (
	"slices"
	"testing"

	"github.com/IBM/sarama"
)

// transaction is a producer's offsets from its first record up to its marker.
type transaction struct {
	producer, first, marker int64
	records                 []int64
}

// scriptedLog writes a batch for each byte: which of four producers, and whether it writes, writes in a transaction, commits or aborts.
func scriptedLog(script []byte) (batches []*sarama.RecordBatch, aborted []*transaction, committed []int64) {
	const plain, transactional, commit, abort = 0, 1, 2, 3
	open := map[int64]*transaction{}
	var next int64
	// The last four leave no transaction open.
	for _, b := range append(slices.Clone(script), abort<<2, abort<<2|1, abort<<2|2, abort<<2|3) {
		producer, step := int64(b&3), b>>2&3
		batch := &sarama.RecordBatch{FirstOffset: next, ProducerID: producer, IsTransactional: step != plain, Records: []*sarama.Record{{}}}
		current := open[producer]
		switch {
		case step == plain:
			committed = append(committed, next)
		case step == transactional && current == nil:
			open[producer] = &transaction{producer: producer, first: next, records: []int64{next}}
		case step == transactional:
			current.records = append(current.records, next)
		case current == nil:
			continue
		case step == commit:
			batch.Control, batch.Records[0].Key = true, []byte{0, 0, 0, 1}
			committed = append(committed, current.records...)
		default:
			batch.Control, batch.Records[0].Key = true, []byte{0, 0, 0, 0}
			current.marker, aborted = next, append(aborted, current)
		}
		if batch.Control {
			delete(open, producer)
		} else {
			// Compaction has taken the batch's last records.
			batch.LastOffsetDelta = int32(b >> 6)
		}
		batches, next = append(batches, batch), batch.LastOffset()+1
	}
	slices.Sort(committed)
	return batches, aborted, committed
}

func FuzzOnlyCommittedMessagesAreRead(f *testing.F) {
	f.Add([]byte{4, 5, 0, 12, 4, 9, 8, 0xc0}, uint8(2))
	f.Add([]byte{4, 4, 12, 4, 8, 4, 12}, uint8(0))
	f.Fuzz(func(t *testing.T, script []byte, perResponse uint8) {
		batches, aborted, want := scriptedLog(script)
		var got []int64
		var b block
		for response := range slices.Chunk(batches, int(perResponse)+1) {
			from, end := b.next, response[len(response)-1].LastOffset()+1
			raw := new(sarama.FetchResponseBlock)
			for _, batch := range response {
				raw.RecordsSet = append(raw.RecordsSet, &sarama.Records{RecordBatch: batch})
			}
			// A broker lists those that overlap the response, in the order of their markers.
			for _, a := range aborted {
				if a.marker >= from && a.first < end {
					raw.AbortedTransactions = append(raw.AbortedTransactions, &sarama.AbortedTransaction{ProducerID: a.producer, FirstOffset: a.first})
				}
			}
			if b.read(raw, 0, from); b.next != end {
				t.Fatalf("after the offsets from %d to %d, the next is %d", from, end, b.next)
			}
			for _, m := range b.messages {
				got = append(got, m.Offset)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("read the offsets %v, want %v", got, want)
		}
	})
}
