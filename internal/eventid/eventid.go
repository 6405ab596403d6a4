// Package eventid makes and reads event ids: "<partition>-<offset>-<mark>".
//
// The position is readable so that any replica can route an acknowledgement. The mark
// ties the id to one subscription, topic id and generation, and covers the position too,
// so that an id with a mistyped offset acknowledges nothing.
package eventid

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Series makes the ids of one partition between two resets.
type Series struct {
	partition int32
	seed      uint64
	// letter is the offset of the dead letter, where the series is of one that is redriven.
	letter   int64
	redriven bool
}

// NewSeries returns the same series for the same arguments, in every version.
func NewSeries(subscriptionUID, topicID string, partition int32, generation uint64) Series {
	return Series{partition: partition, seed: xxhash.Sum64String(fmt.Sprintf("%s/%s/%d/%d", subscriptionUID, topicID, partition, generation))}
}

// Append appends the id of the message at offset.
func (s Series) Append(dst []byte, offset int64) []byte {
	partition := s.partition
	if s.redriven {
		dst, partition, offset = append(dst, redriveMark...), Lane(partition), s.letter
	}
	var input [16]byte
	binary.BigEndian.PutUint64(input[:], s.seed)
	binary.BigEndian.PutUint64(input[8:], uint64(offset))
	var mark [8]byte
	binary.BigEndian.PutUint64(mark[:], xxhash.Sum64(input[:]))

	dst = append(strconv.AppendInt(dst, int64(partition), 10), '-')
	dst = append(strconv.AppendInt(dst, offset, 10), '-')
	return hex.AppendEncode(dst, mark[:])
}

// ID returns the id of the message at offset.
func (s Series) ID(offset int64) string {
	var buf [48]byte
	return string(s.Append(buf[:0], offset))
}

// Parse reads the position out of an id, with a Lane for a redriven message. Only its Series can tell whether the id is current.
func Parse(id string) (partition int32, offset int64, err error) {
	position, redriven := strings.CutPrefix(id, redriveMark)
	if parts := strings.SplitN(position, "-", 3); len(parts) == 3 && len(parts[2]) == 16 {
		p, partitionErr := strconv.ParseUint(parts[0], 10, 31)
		o, offsetErr := strconv.ParseUint(parts[1], 10, 63)
		if partitionErr == nil && offsetErr == nil && redriven {
			return Lane(int32(p)), int64(o), nil
		} else if partitionErr == nil && offsetErr == nil {
			return int32(p), int64(o), nil
		}
	}
	return 0, 0, fmt.Errorf("%.80q is not an event id: send the Idempotency-Key header, or the event's id field", id)
}
