package form

import (
	"slices"
	"strings"
)

// ShownRow is a row as it is drawn.
type ShownRow struct {
	Row
	Placeholder string
}

// Shown has the rows that are set, then those that are suggested, and then a spare one.
func (p *Part) Shown() (rows []ShownRow) {
	for _, row := range p.Rows {
		rows = append(rows, ShownRow{row, p.Placeholder})
	}
	if p.suggest != nil {
		for _, s := range p.suggest() {
			if !slices.ContainsFunc(p.Rows, func(r Row) bool { return r.Key == s.Key }) {
				rows = append(rows, ShownRow{Row{Key: s.Key}, s.Value})
			}
		}
	}
	return append(rows, ShownRow{Placeholder: p.Placeholder})
}

// Multiline reports whether the value needs a textarea, since an input drops line ends.
func (r Row) Multiline() bool { return strings.Contains(r.Value, "\n") }

// Multiline is as a row's.
func (p *Part) Multiline() bool { return Row{Value: p.Value}.Multiline() }

// Key tells a fold from the others: it is the path of its first control.
func (p *Part) Key() string { return Form(p.Parts).controls(true)[0].Path }
