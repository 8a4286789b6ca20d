package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// NFD is a file for node-feature-discovery's features.d. It avoids the amd.com prefix, where AMD's labeller removes others' labels.
func NFD(n *gres.Node) string {
	labels := map[string]string{"accelerator": n.Accelerator, "gpu.count": strconv.Itoa(len(n.GPUs))}
	counts := map[string]int{}
	for _, g := range n.GPUs {
		counts[g.DefaultType()]++
		labels["gpu."+g.DefaultType()+".count"] = strconv.Itoa(counts[g.DefaultType()])
		labels["gpu."+g.DefaultType()+".memory-gib"] = Known(wording.GiB(g.MemoryMiB), 1, "")
		labels["vendor."+string(g.Vendor)] = "true"
		if g.Arch != "" {
			labels["arch."+g.Arch] = "true"
		}
	}
	for _, d := range n.Drivers {
		labels["driver."+d.Name] = d.Version
	}
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if value := labelPart(labels[name]); value != "" {
			fmt.Fprintf(&b, "feature.node.kubernetes.io/%s=%s\n", labelPart("gresgen."+name), value)
		}
	}
	return b.String()
}

// labelPart fits Kubernetes' rule: at most 63 plain characters, with a letter or digit at both ends.
func labelPart(s string) string {
	s = notInLabel.ReplaceAllString(s, "_")
	return strings.Trim(s[:min(len(s), 63)], "._-")
}
