package fleet

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// Plain returns the findings without their nodes.
func Plain(findings []Finding) []gres.Finding {
	plain := make([]gres.Finding, len(findings))
	for i, f := range findings {
		plain[i] = f.Finding
	}
	return plain
}

// Text writes the findings under their host lists, and then counts them.
func Text(s render.Style, findings []Finding, nodes int) string {
	var lists []string
	under := map[string][]gres.Finding{}
	for _, f := range findings {
		if under[f.Nodes] == nil {
			lists = append(lists, f.Nodes)
		}
		if len(f.AlsoAt) > 0 {
			f.Message += " (the same for the other nodes, at " + places(f) + ")"
		}
		under[f.Nodes] = append(under[f.Nodes], f.Finding)
	}
	var b strings.Builder
	for _, list := range lists {
		b.WriteString(s.Heading(cmp.Or(list, "The site")) + s.Findings(under[list], "  "))
	}
	return b.String() + wording.Count(nodes, "node") + ": " + render.Tally(Plain(findings)) + "\n"
}

func places(f Finding) string {
	list := make([]string, len(f.AlsoAt))
	for i, place := range f.AlsoAt {
		list[i] = place.String()
		if place.File == f.File {
			list[i] = "line " + strconv.Itoa(place.Line)
		}
	}
	return wording.List(list)
}
