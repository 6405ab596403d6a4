package event

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Time returns the timestamp for the API: nil where there is none, or where a producer has set one past the year 9999.
func (m *Message) Time() *timestamppb.Timestamp {
	if t := timestamppb.New(time.UnixMilli(m.Timestamp)); m.Timestamp >= 0 && t.IsValid() {
		return t
	}
	return nil
}
