//go:build bench

package bench

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/testenv"
)

// weightSlots is few enough that slots run out long before the cores do.
const weightSlots = 128

// share is how a worker's slot time was divided in one round.
type share struct{ ratio, worstRatio, full float64 }

func weightsCase(t *testing.T, b broker) {
	if !systems.has(millrace) {
		return
	}
	heading(b, "weights: 100 and 50 on a worker with --slots %d", weightSlots)
	const short, even, long = 20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond
	// settling lets the runs of the lengths before end.
	const settling = 500 * time.Millisecond
	lengths := [][2]time.Duration{{even, even}, {short, long}, {long, short}}

	// Neither subscription can get through this many while it has a share of the slots.
	n := weightSlots * int(time.Duration(*rounds*len(lengths))*(*watch+settling+2*long)/short)
	f := newFeed(t, b, backlogLoad)
	f.stage(t, n)()
	targets := [2]*target{startTarget(t, f.keys, long), startTarget(t, f.keys, long)}
	c := startCluster(t, b, 1, "--slots", strconv.Itoa(weightSlots))
	for i, weight := range []int32{100, 50} {
		s := forward(f.topic, targets[i].url)
		s.RelativeWeight = &weight
		targets[i].expect(0, n)
		c.Define(t, testenv.Subscription(freshName(), s))
		targets[i].awaitCalls(t, 1)
	}

	shares := make([][]share, len(lengths))
	for round := 1; round <= *rounds; round++ {
		for i, pair := range lengths {
			for j, g := range targets {
				g.delay.Store(int64(pair[j]))
				g.takeSpans()
			}
			time.Sleep(settling)
			stop := c.workers[0].profile(t, fmt.Sprintf("%s-%s-%d", pair[0], pair[1], round))
			watched := span{clock(), clock() + *watch}
			time.Sleep(*watch + 2*long) // A call is recorded when it ends.
			stop()
			shares[i] = append(shares[i], divide(targets[0].takeSpans(), targets[1].takeSpans(), watched))
		}
	}
	for _, g := range targets {
		g.delay.Store(0)
	}
	for _, g := range targets {
		if disorder := g.await(t).disorder; disorder > 0 {
			t.Errorf("%d messages came out of order", disorder)
		}
	}

	rows := []string{"runs\tslot time, 100 : 50\tworst second\tslots full"}
	var off, secondOff float64
	for i, pair := range lengths {
		ratio, worst := median(shares[i], func(s share) float64 { return s.ratio }), 2.0
		for _, s := range shares[i] {
			worst = fartherFromTwo(worst, s.worstRatio)
		}
		full := median(shares[i], func(s share) float64 { return s.full })
		rows = append(rows, fmt.Sprintf("%s and %s\t%.2f\t%.2f\t%.1f%%", pair[0], pair[1], ratio, worst, 100*full))
		off, secondOff = max(off, math.Abs(ratio/2-1)), max(secondOff, math.Abs(worst/2-1))
	}
	table(rows)
	atMost("% off 2:1", 100*off, 10)
	atMost("% off 2:1 in the worst second of any round", 100*secondOff, 10)
}

func divide(heavy, light []span, watched span) share {
	heavyTime, lightTime := timeWithin(heavy, watched), timeWithin(light, watched)
	s := share{ratio: heavyTime / lightTime, worstRatio: 2, full: (heavyTime + lightTime) / (watched.to - watched.from).Seconds() / weightSlots}
	for from := watched.from; from+time.Second <= watched.to; from += 100 * time.Millisecond {
		second := span{from, from + time.Second}
		s.worstRatio = fartherFromTwo(s.worstRatio, timeWithin(heavy, second)/timeWithin(light, second))
	}
	return s
}

func timeWithin(calls []span, window span) (seconds float64) {
	for _, call := range calls {
		seconds += max(0, min(call.to, window.to)-max(call.from, window.from)).Seconds()
	}
	return seconds
}

func fartherFromTwo(a, b float64) float64 {
	if math.Abs(b-2) > math.Abs(a-2) {
		return b
	}
	return a
}
