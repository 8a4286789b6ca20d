package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/doctor"
	"github.com/gresgen/gresgen/internal/merge"
	"github.com/gresgen/gresgen/internal/text"
	"github.com/gresgen/gresgen/internal/verify"
)

// Steps is the report of `gresgen doctor`.
func (s Style) Steps(steps []doctor.Step) string {
	var b strings.Builder
	for _, step := range steps {
		mark := s.severity(gres.Info, "ok  ")
		if gres.HasError(step.Findings) {
			mark = s.severity(gres.Error, "FAIL")
		} else if slices.ContainsFunc(step.Findings, func(f gres.Finding) bool { return f.Severity == gres.Warning }) {
			mark = s.severity(gres.Warning, "warn")
		}
		fmt.Fprintf(&b, "%s  %-13s %s\n%s", mark, step.Name, text.Printable(step.Summary), s.Findings(step.Findings, "      "))
	}
	return b.String()
}

// Job is the report of `gresgen verify`.
func (s Style) Job(node string, r verify.Result) string {
	list := func(title string, gpus []gres.GPU) string {
		rows := [][]string{{"PCI", "FILE", "MODEL", "UNIQUE ID"}}
		for _, g := range gpus {
			rows = append(rows, []string{g.PCI, fileName(g), g.DefaultType(), g.UniqueID})
		}
		if len(gpus) == 0 {
			return s.heading(title) + "  nothing\n"
		}
		return s.heading(title) + table(rows)
	}
	report := list("On "+node+", Slurm gave the job", r.Given) + list("The runtime will use", r.Visible) + s.Findings(r.Findings, "")
	if gres.HasError(r.Findings) {
		return report
	}
	return report + s.severity(gres.Info, "ok") + ": the runtime will use the job's GPUs and no others\n"
}

// Cluster is the report of `gresgen merge`.
func (s Style) Cluster(r merge.Report) string {
	var b strings.Builder
	b.WriteString(s.heading(text.Count(r.Nodes, "node") + " of " + text.Count(len(r.Kinds), "kind")))
	rows := [][]string{{"COUNT", "GPUS", "PROCESSORS", "MEMORY", "DRIVER", "NODES"}}
	for _, k := range r.Kinds {
		rows = append(rows, []string{strconv.Itoa(k.Count), k.GPUs, k.CPUs, known(text.GiB(k.MemoryMiB), 1, " GiB"), k.Drivers, k.Nodes})
	}
	b.WriteString(table(rows))
	for _, k := range r.Kinds {
		if k.Warnings != nil {
			b.WriteString("\n" + s.heading("Common to "+k.Nodes) + indent(strings.Join(k.Warnings, "\n")))
		}
	}
	if len(r.Outliers) == 0 {
		b.WriteString("\nNo node differs from its kind.\n")
	} else {
		b.WriteString("\n" + s.heading("Outliers"))
	}
	for _, o := range r.Outliers {
		b.WriteString("  " + o.Nodes + " (of the kind " + o.Kind + ")\n" + indent(indent(strings.Join(o.Differences, "\n"))))
	}
	if len(r.Declared) > 0 {
		b.WriteString("\n" + s.heading("Against slurm.conf"))
	}
	for _, o := range r.Declared {
		b.WriteString("  " + o.Nodes + "\n" + s.Findings([]gres.Finding{o.Finding}, "    "))
	}
	if r.Silent != "" {
		b.WriteString("\n" + s.heading("Declared with GPUs, but did not answer") + indent(text.Printable(r.Silent)))
	}
	if r.SilentNoGPUs != "" {
		b.WriteString("\n" + s.heading("Declared without GPUs, and did not answer") + indent(text.Printable(r.SilentNoGPUs)))
	}
	return b.String()
}
