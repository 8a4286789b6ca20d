package verify

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Text is the report of `gresgen verify`.
func (r Result) Text(s render.Style, node string) string {
	list := func(title string, gpus []gres.GPU, copies []Copy) string {
		rows := [][]string{{"PCI", "FILE", "MODEL", "UNIQUE ID", "COPY TO GPU", "COPY BACK"}}
		for i, g := range gpus {
			var to, back string
			if at := slices.IndexFunc(copies, func(c Copy) bool { return c.Visible == i }); at >= 0 {
				to, back = gpuruntime.FormatSpeed(copies[at].ToGPU), gpuruntime.FormatSpeed(copies[at].FromGPU)
			}
			rows = append(rows, []string{g.PCI, render.FileName(g), g.DefaultType(), g.UniqueID, to, back})
		}
		if len(gpus) == 0 {
			return s.Heading(title) + "  nothing\n"
		}
		return s.Heading(title) + render.Table(rows)
	}
	report := list("On "+node+", Slurm gave the job", r.Given, nil) + list("The runtime will use", r.Visible, r.Copies)
	for _, library := range r.Libraries {
		report += "  according to " + wording.Printable(library) + "\n"
	}
	if len(r.Placement.GPUs) > 0 {
		report += r.Placement.Line(r.Placement.Ranks, node) + "\n"
	}
	report += s.Findings(slices.Concat(r.Notes, r.Findings), "")
	if gres.HasError(r.Findings) {
		return report
	}
	return report + s.Severity(gres.Info, "ok") + ": the runtime will use the job's GPUs and no others\n"
}
