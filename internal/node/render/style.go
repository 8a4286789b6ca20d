// Package render writes results for people, and for tools other than Slurm.
package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/wording"
)

// Style says how output is formatted.
type Style struct{ Color bool }

func (s Style) paint(code, words string) string {
	if !s.Color {
		return words
	}
	return "\x1b[" + code + "m" + words + "\x1b[0m"
}

// Heading is a line in bold.
func (s Style) Heading(words string) string { return s.paint("1", words) + "\n" }

// Severity paints words in the colour of a severity.
func (s Style) Severity(severity gres.Severity, words string) string {
	return s.paint(map[gres.Severity]string{gres.Error: "31", gres.Warning: "33", gres.Info: "32"}[severity], words)
}

// Findings writes each finding with its remedy below it. Consecutive findings with the same remedy print it once.
func (s Style) Findings(findings []gres.Finding, indent string) string {
	var b strings.Builder
	findings = FoldDevices(findings)
	for i, f := range findings {
		severity := s.Severity(f.Severity, wording.Printable(string(f.Severity)))
		fmt.Fprintf(&b, "%s%s: %s [%s]\n", indent, severity, wording.Printable(f.Summary()), wording.Printable(f.Code))
		if f.Remedy != "" && (i+1 == len(findings) || findings[i+1].Remedy != f.Remedy) {
			fmt.Fprintf(&b, "%s  fix: %s\n", indent, wording.Printable(f.Remedy))
		}
	}
	return b.String()
}

// Tally returns "1 error, 2 warnings".
func Tally(findings []gres.Finding) string {
	count := map[gres.Severity]int{}
	for _, f := range findings {
		count[f.Severity]++
	}
	return wording.Count(count[gres.Error], "error") + ", " + wording.Count(count[gres.Warning], "warning")
}

// Table aligns rows under the first, and drops the columns that are empty in all the others.
func Table(rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		var cells []string
		for column, cell := range row {
			if slices.ContainsFunc(rows[1:], func(other []string) bool { return other[column] != "" }) {
				cells = append(cells, cmp.Or(wording.Printable(cell), "-"))
			}
		}
		_, _ = fmt.Fprintln(w, "  "+strings.Join(cells, "\t")) // A builder does not fail.
	}
	_ = w.Flush()
	return b.String()
}

// Indent moves lines to the right.
func Indent(lines string) string {
	return "  " + strings.ReplaceAll(strings.TrimSuffix(lines, "\n"), "\n", "\n  ") + "\n"
}

// Known formats a number with its unit. It returns "" if the number is below least, which means unknown.
func Known(n, least int, unit string) string {
	if n < least {
		return ""
	}
	return strconv.Itoa(n) + unit
}

// FileName is the short name of a GPU's own device file.
func FileName(g gres.GPU) string {
	if len(g.Files) == 0 {
		return ""
	}
	return path.Base(detect.OwnFile(g))
}
