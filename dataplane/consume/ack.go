package consume

import (
	"errors"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/eventid"
)

// ErrNotReading means that the group cannot take an acknowledgement now. Its next owner can.
var ErrNotReading = errors.New("the partition group is not running on this worker")

// Ack applies acknowledgements for this group's partitions. The commit follows.
func (g *Group) Ack(request *v1.AckRequest) (*v1.AckResponse, error) {
	s, _ := g.current()
	if s == nil {
		return nil, ErrNotReading
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.runs == nil || !s.Lease.Held() {
		return nil, ErrNotReading
	}
	now, response := clock(), new(v1.AckResponse)
	request, err := s.ackRedriven(request, response, now)
	if err != nil {
		return nil, err
	}
	current := func(id string, upTo bool) (*partition, int64) {
		partition, offset, err := eventid.Parse(id)
		if p := s.partitions[partition]; err == nil && p != nil && p.series.ID(offset) == id {
			response.Acknowledged++
			p.traceAck(offset, upTo)
			return p, offset
		}
		response.StaleIds = append(response.StaleIds, id)
		return nil, 0
	}
	for _, id := range request.GetIds() {
		// One that the scheduler does not hold is done already, or was sent by an earlier owner and not yet fetched here.
		if p, offset := current(id, false); p != nil && !s.scheduler.Ack(p.id, offset, now) {
			p.markDone(offset, offset+1)
		}
	}
	if request.GetUpTo() != "" {
		if p, last := current(request.GetUpTo(), true); p != nil {
			for _, offset := range s.scheduler.Held(p.id, last) {
				s.scheduler.Ack(p.id, offset, now)
			}
			p.markDone(p.unseen(), last+1)
		}
	}
	s.dispatch(now, 0, nil)
	return response, nil
}
