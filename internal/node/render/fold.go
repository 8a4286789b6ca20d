package render

import (
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// FoldDevices joins the findings that differ only in their device into one with a list. JSON keeps them apart, for programs.
func FoldDevices(findings []gres.Finding) []gres.Finding {
	general := func(f gres.Finding) gres.Finding {
		f.Remedy, f.Device = strings.ReplaceAll(f.Remedy, f.Device, "ADDRESS"), ""
		return f
	}
	var groups wording.Groups[gres.Finding, gres.Finding]
	for i, f := range findings {
		key := general(f)
		if f.Device == "" {
			key = gres.Finding{Position: gres.Position{Line: i}} // It is never folded with another finding.
		}
		groups.Add(key, f)
	}
	var folded []gres.Finding
	for joined, members := range groups.All() {
		if len(members) == 1 {
			folded = append(folded, members[0])
			continue
		}
		var devices []string
		for _, f := range members {
			devices = append(devices, f.Device)
		}
		joined.Device = wording.List(devices)
		folded = append(folded, joined)
	}
	return folded
}
