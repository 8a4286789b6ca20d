package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

var actionWords = map[string]string{
	"drained":     "drained by gresgen",
	"held":        "already drained by gresgen",
	"left":        "already out of service for another reason",
	"would-drain": "not drained by gresgen, because drain = no",
	"capped":      "not drained, because max_drained is reached",
	"failed":      "gresgen could not reach Slurm",
	"undrained":   "returned to service",
}

func (h *Health) text(s render.Style) string {
	var b strings.Builder
	b.WriteString(s.Heading(fmt.Sprintf("Health of %s: %d with a fault, %d with only warnings; %d of %d expected GPUs present",
		wording.Count(h.Nodes, "node"), h.Faulty, h.Warned, h.Present, h.Expected)))
	for i, f := range h.Faults {
		if i == 0 || h.Faults[i-1].Nodes != f.Nodes {
			b.WriteString("  " + f.Nodes + "\n")
		}
		b.WriteString(s.Findings([]gres.Finding{f.withDevices()}, "    "))
	}
	if len(h.KeepFailing) > 0 {
		rows := [][]string{{"NODE", "GPU", "ID", "FAULTS", "LAST", "CAUSE"}}
		for _, g := range h.KeepFailing {
			last := ""
			if !g.Last.Time.IsZero() {
				last = g.Last.Time.UTC().Format("2006-01-02 15:04 UTC")
			}
			rows = append(rows, []string{g.Node, g.PCI, g.ID, strconv.Itoa(g.Faults), last, cmp.Or(g.Last.Message, g.Last.Code)})
		}
		b.WriteString("\n" + s.Heading("GPUs that keep failing") + render.Table(rows))
	}
	if len(h.Actions) > 0 {
		b.WriteString("\n" + s.Heading("In Slurm"))
	}
	for _, a := range h.Actions {
		b.WriteString("  " + a.Nodes + ": " + cmp.Or(actionWords[a.Kind], wording.Printable(a.Kind)) + "\n")
	}
	b.WriteString(section(s, "No answer from gresgen health", h.Unknown))
	return b.String()
}

// withDevices names the devices in the finding, and says on which nodes if those differ.
func (f Fault) withDevices() gres.Finding {
	var devices, placed []string
	for _, d := range f.Devices {
		devices, placed = append(devices, d.Device), append(placed, d.Device+" on "+d.Nodes)
	}
	if slices.ContainsFunc(f.Devices, func(d FaultDevice) bool { return d.Nodes != f.Nodes }) {
		f.Message += " (" + wording.List(placed) + ")"
	} else {
		f.Device = wording.List(devices)
	}
	return f.Finding
}
