package kafka

// AgeContact makes it as if the broker that is asked had been so for its whole turn.
func (c *Cluster) AgeContact() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.contactSince = c.contactSince.Add(-contactFor)
}
