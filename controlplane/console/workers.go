package console

import (
	"cmp"
	"path"
	"slices"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// maxListedWork is how many of a worker's subscriptions are named.
const maxListedWork = 8

type workersPage struct {
	Workers                  []*workerRow
	Groups, Slots, SlotsUsed int32
	Load                     float64
	// Silent counts those that do not answer.
	Silent int
}

type workerRow struct {
	*v1.Worker
	// Subscriptions are the first of those in this environment that it has a part of, and More counts the rest.
	Subscriptions []string
	More          int
	Lag           int64
}

func showWorkers(v *visit) error {
	workers, err := listAll(func(token string) ([]*v1.Worker, string, error) {
		list, err := v.api.ListWorkers(v.ctx, &v1.ListWorkersRequest{PageSize: pageSize, PageToken: token, Usage: true})
		return list.GetWorkers(), list.GetNextPageToken(), err
	})
	if err != nil {
		return err
	}
	subscriptions, err := v.subscriptions(false)
	if err != nil {
		return err
	}
	var page workersPage
	byID := map[string]*workerRow{}
	for _, w := range workers {
		row := &workerRow{Worker: w}
		page.Workers, byID[path.Base(w.GetName())] = append(page.Workers, row), row
		page.Groups += w.GetPartitionGroups()
		page.Slots += w.GetSlots()
		page.SlotsUsed += w.GetSlotsUsed()
		if w.SlotsUsed == nil {
			page.Silent++
		}
		page.Load += w.GetLoad()
	}
	for _, s := range subscriptions {
		for _, p := range s.GetStatus().GetPartitions() {
			if row := byID[p.GetOwner()]; row != nil {
				row.Subscriptions = append(row.Subscriptions, s.ID)
				row.Lag += p.GetLag()
			}
		}
	}
	for _, row := range page.Workers {
		held := slices.Compact(row.Subscriptions)
		row.Subscriptions, row.More = held[:min(len(held), maxListedWork)], max(0, len(held)-maxListedWork)
	}
	slices.SortStableFunc(page.Workers, func(a, b *workerRow) int { return cmp.Compare(a.GetAddress(), b.GetAddress()) })
	return v.render("workers", page)
}
