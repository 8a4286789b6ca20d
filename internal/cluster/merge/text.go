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
	if r.Health != nil {
		b.WriteString(r.Health.text(s))
	}
	if r.Health != nil && r.Nodes > 0 {
		b.WriteString("\n")
	}
	if r.Nodes > 0 {
		b.WriteString(r.kindsText(s))
	}
	if len(r.Declared) > 0 {
		b.WriteString("\n" + s.Heading("Against slurm.conf") + render.Indent(FindingsText(s, r.Declared)))
	}
	b.WriteString(section(s, "Declared with GPUs, but did not answer", r.Silent))
	b.WriteString(section(s, "Declared without GPUs, and did not answer", r.SilentNoGPUs))
	return b.String()
}

// section writes a host list under a heading, or nothing if the list is empty.
func section(s render.Style, heading, hosts string) string {
	if hosts == "" {
		return ""
	}
	return "\n" + s.Heading(heading) + render.Indent(wording.Printable(hosts))
}

func (r Report) kindsText(s render.Style) string {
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
	switch {
	case len(r.Outliers) > 0:
		b.WriteString("\n" + s.Heading("Outliers"))
	case r.Health == nil || r.Health.isAllWell(): // Beside a fault, this would read as "all is well".
		b.WriteString("\nNo node differs from its kind.\n")
	}
	for _, o := range r.Outliers {
		b.WriteString("  " + o.Nodes + " (of the kind " + o.Kind + ")\n" + render.Indent(render.Indent(strings.Join(o.Differences, "\n"))))
	}
	return b.String()
}
