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
func Text(s render.Style, steps []Step) string {
	var b strings.Builder
	for _, step := range steps {
		mark := s.Severity(gres.Info, "ok  ")
		if gres.HasError(step.Findings) {
			mark = s.Severity(gres.Error, "FAIL")
		} else if slices.ContainsFunc(step.Findings, func(f gres.Finding) bool { return f.Severity == gres.Warning }) {
			mark = s.Severity(gres.Warning, "warn")
		}
		fmt.Fprintf(&b, "%s  %-13s %s\n%s", mark, step.Name, wording.Printable(step.Summary), s.Findings(step.Findings, "      "))
	}
	return b.String()
}
