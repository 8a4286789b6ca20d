package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Node is the report of `gresgen detect`. fragment is the path that gres.conf should include.
func (s Style) Node(n *gres.Node, fragment string) string {
	var b strings.Builder
	summary := fmt.Sprintf("%s: %s", n.Name, wording.Count(len(n.GPUs), "GPU"))
	if n.CPU.CPUs > 0 {
		sockets, cores := wording.Count(n.CPU.Sockets, "socket"), wording.Count(n.CPU.CoresPerSocket, "core")
		summary += fmt.Sprintf(", %s of %s, %d GiB", sockets, cores, wording.GiB(n.MemoryMiB))
	}
	b.WriteString(s.Heading(summary))
	for _, d := range n.Drivers {
		b.WriteString("  driver " + wording.Printable(d.String()) + "\n")
	}
	for _, l := range n.Libraries {
		b.WriteString("  library " + wording.Printable(l.String()) + "\n")
	}
	if len(n.GPUs) > 0 {
		b.WriteString("\n" + GPUs(n.GPUs))
	}
	if len(n.LeftOut) > 0 {
		b.WriteString("\n" + s.Heading("Left out"))
		rows := [][]string{{"PCI", "FILE", "MODEL", "WHY"}}
		for _, g := range n.LeftOut {
			rows = append(rows, []string{g.PCI, FileName(g), g.Model, string(g.Omitted)})
		}
		b.WriteString(Table(rows))
	}
	b.WriteString("\n" + s.Heading("In slurm.conf"))
	var types []string
	for _, r := range n.Slurm.Gres {
		types = append(types, r.Name)
	}
	if types != nil {
		b.WriteString("  GresTypes=" + strings.Join(slices.Compact(types), ",") + "\n")
	}
	b.WriteString(Indent(slurmconf.NodeLine(n.Name, n.Slurm)))
	if len(n.GPUs) > 0 {
		b.WriteString("\n" + s.Heading("In gres.conf") + "  Include " + fragment + "\n")
		if len(n.GPUs) <= 16 {
			lines := strings.TrimPrefix(slurmconf.Fragment(n), slurmconf.FragmentHeader)
			b.WriteString("\n" + s.Heading("In that file, written by `gresgen apply`") + Indent(lines))
		} else {
			b.WriteString("  # `gresgen apply` writes that file; `gresgen detect --format gres` shows its lines\n")
		}
	}
	// Warnings and errors go to stderr.
	notes := slices.DeleteFunc(slices.Clone(n.Findings), func(f gres.Finding) bool { return f.Severity != gres.Info })
	if len(notes) > 0 {
		b.WriteString("\n" + s.Findings(notes, ""))
	}
	return b.String()
}

// GPUs is a table with a row for each GPU. Equal partitions of one GPU share a row.
func GPUs(gpus []gres.GPU) string {
	rows := [][]string{{"#", "PCI", "FILE", "TYPE", "NAME", "ARCH", "MEMORY", "CUS", "MODE", "NUMA", "CORES"}}
	for i := 0; i < len(gpus); i++ {
		g, index, files := gpus[i], strconv.Itoa(i), []string{FileName(gpus[i])}
		for g.Partition != nil && i+1 < len(gpus) && gpus[i+1].PCI == g.PCI {
			i++
			files = append(files, FileName(gpus[i]))
		}
		if len(files) > 1 {
			index += "-" + strconv.Itoa(i)
		}
		mode := ""
		if g.Partition != nil {
			mode = strings.TrimSpace(g.Partition.Mode + " " + g.Partition.MemoryMode)
		}
		rows = append(rows, []string{index, g.PCI, slurmconf.Fold(files), g.Type, g.Name, g.Arch,
			Known(wording.GiB(g.MemoryMiB), 1, " GiB"), Known(g.ComputeUnits, 1, ""), mode, Known(g.NUMA, 0, ""), g.Cores})
	}
	return Table(rows)
}
