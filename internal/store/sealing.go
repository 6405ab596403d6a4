package store

// SealingKeyID names the key that secrets are sealed with when they are saved.
func (d *Definitions) SealingKeyID() string { return d.sealingKeyID }

// SealWith makes another key the installation's.
func (d *Draft) SealWith(id string) { d.sealingKeyID = id }
