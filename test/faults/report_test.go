//go:build integration

package faults

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// report collects measurements. It fails no test, since times depend on the machine.
type report struct{ rows []*row }

type row struct {
	fault, measure, target string
	// limit, unless it is 0, is what a sample must stay under to meet the target.
	limit   int64
	format  func(int64) string
	samples []int64
}

// time records a duration. A limit of 0 means that there is no target.
func (r *report) time(t *testing.T, measure string, value, limit time.Duration) {
	format := func(d int64) string { return time.Duration(d).Round(time.Millisecond).String() }
	entry := row{measure: measure, limit: int64(limit), format: format}
	if limit > 0 {
		entry.target = "under " + limit.String()
	}
	r.add(t, entry, int64(value))
}

// count records a number. The fault itself asserts the target.
func (r *report) count(t *testing.T, measure string, value int, target string) {
	format := func(n int64) string { return strconv.FormatInt(n, 10) }
	r.add(t, row{measure: measure, target: target, format: format}, int64(value))
}

func (r *report) add(t *testing.T, entry row, sample int64) {
	// The testing package numbers a name that comes again, as in worker-killed#01.
	entry.fault, _, _ = strings.Cut(path.Base(t.Name()), "#")
	i := slices.IndexFunc(r.rows, func(known *row) bool { return known.fault == entry.fault && known.measure == entry.measure })
	if i < 0 {
		i, r.rows = len(r.rows), append(r.rows, &entry)
	}
	r.rows[i].samples = append(r.rows[i].samples, sample)
}

func (r *report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tMEASURE\tSAMPLES\tMEDIAN\tWORST\tTARGET")
	rows := slices.SortedStableFunc(slices.Values(r.rows), func(a, b *row) int { return rank(a.fault) - rank(b.fault) })
	for _, row := range rows {
		samples := slices.Sorted(slices.Values(row.samples))
		median, worst, target := samples[len(samples)/2], samples[len(samples)-1], row.target
		if row.limit > 0 && worst >= row.limit {
			target += ": MISSED"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n", row.fault, row.measure, len(samples), row.format(median), row.format(worst), target)
	}
	_ = table.Flush()
	return text.String()
}

func rank(name string) int {
	return slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
}
