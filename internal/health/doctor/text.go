package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Text is the report of `gresgen doctor`.
func (r Report) Text(s render.Style) string {
	var b strings.Builder
	for _, step := range r.Steps {
		mark := s.Severity(gres.Info, "ok  ")
		if gres.HasError(step.Findings) {
			mark = s.Severity(gres.Error, "FAIL")
		} else if slices.ContainsFunc(step.Findings, func(f gres.Finding) bool { return f.Severity == gres.Warning }) {
			mark = s.Severity(gres.Warning, "warn")
		}
		fmt.Fprintf(&b, "%s  %-13s %s\n%s", mark, step.Name, wording.Printable(step.Summary), s.Findings(step.Findings, "      "))
	}
	if len(r.SetUp) > 0 {
		b.WriteString("\n")
	}
	for _, part := range r.SetUp {
		line := fmt.Sprintf("%-10s %-8s %s", part.Name, strings.ReplaceAll(string(part.State), "-", " "), part.Detail)
		if part.Next != "" && part.Detail != "" {
			line += "; "
		}
		if part.Next != "" {
			line += "next: " + part.Next
		}
		b.WriteString(strings.TrimSpace(wording.Printable(line)) + "\n")
	}
	return b.String()
}
