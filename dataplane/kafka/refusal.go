package kafka

import (
	"time"

	"github.com/millrace-io/millrace/dataplane/signin"
)

// refusalStands is how long a broker's refusal answers for it. Otherwise every
// publish and every blocked subscription would try the wrong password again.
const refusalStands = time.Second

type refusal struct {
	err error
	at  time.Time
}

// noteEntry records how an attempt to get in to a broker ended.
func (c *Cluster) noteEntry(address string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.refusals, address); signin.IsRefused(err) {
		c.refusals[address] = refusal{err, time.Now()}
	}
}

func (c *Cluster) recentRefusal(address string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.refusals[address]; time.Since(r.at) < refusalStands {
		return r.err
	}
	return nil
}
