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
	devices := map[gres.Finding][]string{}
	var folded []gres.Finding
	for _, f := range findings {
		if f.Device != "" {
			devices[general(f)] = append(devices[general(f)], f.Device)
		}
		if f.Device == "" || len(devices[general(f)]) == 1 {
			folded = append(folded, f)
		}
	}
	for i, f := range folded {
		if f.Device != "" && len(devices[general(f)]) > 1 {
			folded[i] = general(f)
			folded[i].Device = wording.List(devices[general(f)])
		}
	}
	return folded
}
