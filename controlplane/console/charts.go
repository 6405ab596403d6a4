package console

import (
	"html/template"
	"slices"
	"time"

	"github.com/millrace-io/millrace/controlplane/console/chart"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	// shortestChart is how much is shown of a history that has only just begun.
	shortestChart = 5 * time.Minute
	// shortestStep keeps the first message of a step from looking like a burst.
	shortestStep = 10 * time.Second
	// quietLag is a number of messages that does not yet fill a chart.
	quietLag = 10
)

func floats[T float32 | float64](values []T) []float64 {
	all := make([]float64, len(values))
	for i, value := range values {
		all[i] = float64(value)
	}
	return all
}

// perSecond turns a history's counts into rates. The last step counts for the time that it has had.
// The rate is -1 for a step from before the workers began to count.
func perSecond(h *v1.History, counts []uint32) []float64 {
	step, rates := h.GetStep().AsDuration(), make([]float64, len(counts))
	for i, n := range counts {
		had := time.Since(h.GetStartTime().AsTime()) - time.Duration(i)*step
		if had < shortestStep {
			return rates[:i]
		}
		rates[i] = float64(n) / min(had, step).Seconds()
		if end := h.GetStartTime().AsTime().Add(time.Duration(i+1) * step); !end.After(h.GetKnownSince().AsTime()) {
			rates[i] = -1
		}
	}
	return rates
}

// charts draws throughput, lag and latency over the same steps.
func charts(h *v1.History) (drawn []template.HTML, err error) {
	succeeded := perSecond(h, h.GetSucceeded())
	if len(succeeded) == 0 {
		return nil, nil
	}
	mean, longest := floats(h.GetMeanRunSeconds()), floats(h.GetMaxRunSeconds())
	for i, runs := range h.GetRuns() {
		if runs == 0 {
			mean[i], longest[i] = -1, -1
		}
	}
	step, to := h.GetStep().AsDuration(), len(succeeded)
	from := max(0, to-int(shortestChart/step))
	for _, first := range []int{
		slices.IndexFunc(h.GetLag(), func(lag float64) bool { return lag >= 0 }),
		slices.IndexFunc(h.GetRuns(), func(runs uint32) bool { return runs > 0 }),
	} {
		if first >= 0 {
			from = min(from, first)
		}
	}
	series := func(name, tone string, values []float64) chart.Series {
		return chart.Series{Name: name, Tone: tone, Values: values[min(from, len(values)):min(to, len(values))]}
	}
	throughput := []chart.Series{series("Succeeded", "info", succeeded)}
	for _, s := range []chart.Series{
		series("Errors", "bad", perSecond(h, h.GetErrors())),
		series("Filtered", "", perSecond(h, h.GetFiltered())),
		series("Dead letters", "warn", perSecond(h, h.GetDeadLetters())),
	} {
		if slices.ContainsFunc(s.Values, func(rate float64) bool { return rate > 0 }) {
			throughput = append(throughput, s)
		}
	}
	for _, c := range []chart.Chart{
		{Title: "Throughput", Series: throughput, Floor: 1, Format: func(rate float64) string { return short(rate) + "/s" }},
		{Title: "Lag", Series: []chart.Series{series("Messages", "info", h.GetLag())}, Floor: quietLag, Format: short},
		{Title: "Latency of runs", Series: []chart.Series{series("Mean", "info", mean), series("Longest", "", longest)}, Floor: 0.002, Format: seconds},
	} {
		c.Start, c.Step = h.GetStartTime().AsTime().Add(time.Duration(from)*step), step
		html, err := c.Draw()
		if err != nil {
			return nil, err
		}
		drawn = append(drawn, html)
	}
	return drawn, nil
}
