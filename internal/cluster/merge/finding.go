package merge

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Finding is a finding that applies to a list of nodes.
type Finding struct {
	gres.Finding
	// Nodes is a host list. It is "" for a finding about the whole site.
	Nodes string `json:"nodes,omitempty"`
	// AlsoAt holds the other nodes' own lines that have the same mistake.
	AlsoAt []gres.Position `json:"also_at,omitempty"`
}

// GravestFirst orders errors before warnings, and those before the rest.
func GravestFirst(a, b gres.Severity) int {
	order := []gres.Severity{gres.Info, gres.Warning, gres.Error}
	return cmp.Compare(slices.Index(order, b), slices.Index(order, a))
}

// ComparePlaces orders by file, and then by line.
func ComparePlaces(a, b gres.Position) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// WithoutNodes returns the findings alone.
func WithoutNodes(findings []Finding) []gres.Finding {
	plain := make([]gres.Finding, len(findings))
	for i, f := range findings {
		plain[i] = f.Finding
	}
	return plain
}

// FindingsText writes the findings under their host lists.
func FindingsText(s render.Style, findings []Finding) string {
	var lists wording.Groups[string, gres.Finding]
	for _, f := range findings {
		if len(f.AlsoAt) > 0 {
			f.Message += " (the same for the other nodes, at " + f.otherPlaces() + ")"
		}
		lists.Add(cmp.Or(f.Nodes, "The site"), f.Finding)
	}
	var b strings.Builder
	for hosts, under := range lists.All() {
		b.WriteString(s.Heading(hosts) + s.Findings(under, "  "))
	}
	return b.String()
}

func (f Finding) otherPlaces() string {
	list := make([]string, len(f.AlsoAt))
	for i, place := range f.AlsoAt {
		list[i] = place.String()
		if place.File == f.File {
			list[i] = "line " + strconv.Itoa(place.Line)
		}
	}
	return wording.List(list)
}
