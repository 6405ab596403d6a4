package eventid

import (
	"fmt"
	"strconv"
	"strings"
)

// redriveMark starts the id of a redriven message. The position that follows is its dead letter's.
const redriveMark = "r"

// Lane turns a partition of the dead-letter topic into a number that no partition of the source has, and back.
func Lane(partition int32) int32 { return -1 - partition }

// Redriven returns the series of one dead letter in one redrive. It has a single id.
func Redriven(subscriptionUID string, redrive int64, partition int32, offset int64) Series {
	s := NewSeries(subscriptionUID, "redrive", Lane(partition), uint64(redrive))
	s.redriven, s.letter = true, offset
	return s
}

// Position returns where progress is kept for the series' message at a partition and an offset:
// there, or for a redriven one at its dead letter's lane and offset.
func (s Series) Position(partition int32, offset int64) (int32, int64) {
	if s.redriven {
		return s.partition, s.letter
	}
	return partition, offset
}

// Letter returns the id of the dead letter at a place in its topic.
func Letter(partition int32, offset int64) string { return fmt.Sprintf("%d-%d", partition, offset) }

// ParseLetter reads what Letter wrote.
func ParseLetter(id string) (partition int32, offset int64, err error) {
	first, second, _ := strings.Cut(id, "-")
	p, partitionErr := strconv.ParseUint(first, 10, 31)
	o, offsetErr := strconv.ParseUint(second, 10, 62)
	if partitionErr != nil || offsetErr != nil {
		return 0, 0, fmt.Errorf("%.80q is not a dead letter's id: give the last part of its name, such as 0-17", id)
	}
	return int32(p), int64(o), nil
}
