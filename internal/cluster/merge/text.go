package merge

import (
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Text is the report of `gresgen merge`.
func (r Report) Text(s render.Style) string {
	var b strings.Builder
	b.WriteString(s.Heading(wording.Count(r.Nodes, "node") + " of " + wording.Count(len(r.Kinds), "kind")))
	rows := [][]string{{"COUNT", "GPUS", "PROCESSORS", "MEMORY", "DRIVER", "NODES"}}
	for _, k := range r.Kinds {
		memory := render.Known(wording.GiB(k.MemoryMiB), 1, " GiB")
		rows = append(rows, []string{strconv.Itoa(k.Count), k.GPUs, k.CPUs, memory, k.Drivers, k.Nodes})
	}
	b.WriteString(render.Table(rows))
	for _, k := range r.Kinds {
		if k.Warnings != nil {
			b.WriteString("\n" + s.Heading("Common to "+k.Nodes) + render.Indent(strings.Join(k.Warnings, "\n")))
		}
	}
	if len(r.Outliers) == 0 {
		b.WriteString("\nNo node differs from its kind.\n")
	} else {
		b.WriteString("\n" + s.Heading("Outliers"))
	}
	for _, o := range r.Outliers {
		b.WriteString("  " + o.Nodes + " (of the kind " + o.Kind + ")\n" + render.Indent(render.Indent(strings.Join(o.Differences, "\n"))))
	}
	if len(r.Declared) > 0 {
		b.WriteString("\n" + s.Heading("Against slurm.conf") + render.Indent(FindingsText(s, r.Declared)))
	}
	if r.Silent != "" {
		b.WriteString("\n" + s.Heading("Declared with GPUs, but did not answer") + render.Indent(wording.Printable(r.Silent)))
	}
	if r.SilentNoGPUs != "" {
		b.WriteString("\n" + s.Heading("Declared without GPUs, and did not answer") + render.Indent(wording.Printable(r.SilentNoGPUs)))
	}
	return b.String()
}
