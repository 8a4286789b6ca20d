package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

var actionWords = map[string]string{
	"drained":     "drained by gresgen",
	"held":        "already drained by gresgen",
	"left":        "already out of service for another reason",
	"would-drain": "not drained by gresgen, because drain = no",
	"capped":      "not drained, because of the fleet's limit",
	"failed":      "gresgen could not reach Slurm",
	"undrained":   "returned to service",
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return wording.Time(t)
}

func (h *Health) headline() string {
	counts := fmt.Sprintf("%d with a fault", h.Faulty)
	if h.Returned > 0 && h.Faulty == 0 {
		counts = fmt.Sprintf("%d in service again after a fault", h.Returned)
	} else if h.Returned > 0 {
		counts += fmt.Sprintf(", %d in service again after one", h.Returned)
	}
	return fmt.Sprintf("Health of %s: %s, %d with only warnings; %d of %d expected GPUs present",
		wording.Count(h.Nodes, "node"), counts, h.Warned, h.Present, h.Expected)
}

func (h *Health) phasesText(needsPerson bool) string {
	var b strings.Builder
	next := map[bool]string{true: "to do", false: "next"}[needsPerson]
	for _, g := range h.Phases {
		if g.NeedsPerson != needsPerson {
			continue
		}
		title := g.Nodes + ": " + wording.Printable(g.Phase)
		if g.isOut() && !g.Since.IsZero() {
			title += " since " + timeText(g.Since)
		}
		fmt.Fprintf(&b, "  %s\n    why: %s\n    %s: %s\n", title, wording.Printable(g.Why), next, wording.Printable(g.Next))
	}
	return b.String()
}

func (h *Health) keepFailingText() string {
	if len(h.KeepFailing) == 0 {
		return ""
	}
	rows := [][]string{{"NODE", "GPU", "ID", "FAULTS", "LAST", "CAUSE"}}
	for _, g := range h.KeepFailing {
		cause := cmp.Or(g.Last.Message, g.Last.Code)
		rows = append(rows, []string{g.Node, g.PCI, g.ID, strconv.Itoa(g.Faults), timeText(g.Last.Time), cause})
	}
	return render.Table(rows)
}

func (h *Health) recentText() string {
	const shown = 30
	if len(h.Recent) == 0 {
		return ""
	}
	rows := [][]string{{"TIME", "NODE", "GPU", "JOB", "NOW", "FAULT"}}
	for _, f := range h.Recent[:min(len(h.Recent), shown)] {
		what := cmp.Or(f.Message, f.Code)
		if f.isWarning() {
			what = "warning: " + what
		}
		rows = append(rows, []string{timeText(f.Time), f.Node, f.PCI, wording.List(f.Jobs), f.Phase, what})
	}
	if more := len(h.Recent) - shown; more > 0 {
		return render.Table(rows) + fmt.Sprintf("  and %d more, which --format json lists\n", more)
	}
	return render.Table(rows)
}

func (h *Health) findingsText(s render.Style) string {
	var b strings.Builder
	for i, f := range h.Faults {
		if i == 0 || h.Faults[i-1].Nodes != f.Nodes {
			b.WriteString("  " + f.Nodes + "\n")
		}
		b.WriteString(s.Findings([]gres.Finding{f.withDevices()}, "    "))
	}
	return b.String()
}

func (h *Health) text(s render.Style) string {
	var b strings.Builder
	b.WriteString(s.Heading(h.headline()))
	for _, part := range [][2]string{
		{"Needs a person", h.phasesText(true)},
		{"GPUs that keep failing", h.keepFailingText()},
		{"Needs no one for now", h.phasesText(false)},
		{fmt.Sprintf("Faults of the last %d days", recentDays), h.recentText()},
		{"Findings now", h.findingsText(s)},
	} {
		if title, body := part[0], part[1]; body != "" {
			b.WriteString("\n" + s.Heading(title) + body)
		}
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
