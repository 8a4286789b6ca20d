package verify

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
)

// Text is the report of `gresgen verify`.
func (r Result) Text(s render.Style, node string) string {
	list := func(title string, gpus []gres.GPU) string {
		rows := [][]string{{"PCI", "FILE", "MODEL", "UNIQUE ID"}}
		for _, g := range gpus {
			rows = append(rows, []string{g.PCI, render.FileName(g), g.DefaultType(), g.UniqueID})
		}
		if len(gpus) == 0 {
			return s.Heading(title) + "  nothing\n"
		}
		return s.Heading(title) + render.Table(rows)
	}
	report := list("On "+node+", Slurm gave the job", r.Given) + list("The runtime will use", r.Visible)
	if len(r.Placement.GPUs) > 0 {
		report += r.Placement.Line(r.Placement.Ranks, node) + "\n"
	}
	report += s.Findings(r.Findings, "")
	if gres.HasError(r.Findings) {
		return report
	}
	return report + s.Severity(gres.Info, "ok") + ": the runtime will use the job's GPUs and no others\n"
}
