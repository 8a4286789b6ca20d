// Package report shows what jobs have used: as text or HTML with remarks, as JSON and as CSV.
package report

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Section is a report for people, before it becomes text or HTML.
type Section struct {
	Heading string
	// Days are charted, and the timelines of Map drawn, only in HTML.
	Days []usage.Group
	Map  *HeatMap

	Tables  []Table
	Remarks []string
}

// Table has its column's names in the first row. A column that is empty in all others is left out.
type Table struct {
	Caption string
	Rows    [][]string
	// One of these is set if the other format shows the same in another way.
	TextOnly, HTMLOnly bool
}

// HeatMap has a row for each timeline.
type HeatMap struct {
	// From and To label the two ends.
	From, To  string
	Labels    []string
	Timelines []usage.Timeline
}

// Text returns sections with a blank line between them.
func Text(style render.Style, sections ...Section) string {
	texts := make([]string, len(sections))
	for i, s := range sections {
		var b strings.Builder
		if s.Heading != "" {
			b.WriteString(style.Heading(wording.Printable(s.Heading)))
		}
		for _, table := range s.Tables {
			if table.HTMLOnly {
				continue
			}
			if table.Caption != "" {
				b.WriteString(wording.Printable(table.Caption) + ":\n")
			}
			for line := range strings.Lines(render.Table(table.filled())) {
				b.WriteString(strings.TrimRight(line, " \n") + "\n")
			}
		}
		for _, remark := range s.Remarks {
			b.WriteString(wording.Printable(remark) + "\n")
		}
		texts[i] = b.String()
	}
	return strings.Join(texts, "\n")
}

// filled returns the rows without the columns that are blank in all but the first.
func (t Table) filled() [][]string {
	rows := make([][]string, len(t.Rows))
	for column := range t.Rows[0] {
		if slices.ContainsFunc(t.Rows[1:], func(row []string) bool { return strings.TrimSpace(row[column]) != "" }) {
			for i, row := range t.Rows {
				rows[i] = append(rows[i], row[column])
			}
		}
	}
	return rows
}
