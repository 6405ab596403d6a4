package event

// StepKeys says which event id each step of a redriven flow makes its idempotency key from.
type StepKeys struct {
	// Usual is that of every step which is not in ByStep.
	Usual  string
	ByStep map[string]string
	// AwaitsAck means that steps must see the redrive's own id, for only that acknowledges the dead letter.
	AwaitsAck bool
}

// keyID returns the id that the idempotency key of the event's step starts with, or "" if that is the event's own.
func (e *Event) keyID() string {
	if e.StepKeys == nil || e.Place == nil {
		return ""
	}
	if id, ok := e.StepKeys.ByStep[e.Place.Step]; ok {
		return id
	}
	return e.StepKeys.Usual
}

// appendID gives a step that keeps its key the id that goes with it. A target may refuse a known key that comes with another body.
func (e *Event) appendID(dst []byte) []byte {
	if id := e.keyID(); id != "" && !e.StepKeys.AwaitsAck {
		return append(dst, id...)
	}
	return e.Series.Append(dst, e.Offset)
}
