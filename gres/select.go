package gres

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/internal/codes"
)

// Policy is the site's choices. The zero value is the default.
type Policy struct {
	// Vendor is a vendor's name, "all", or "" for the one with more GPUs.
	Vendor string
	// PreferredVendor is chosen instead of the one with more GPUs.
	PreferredVendor Vendor
	// Exclude and Include hold PCI addresses, device files, models or default types.
	Exclude, Include []string
	// ForceExclude accepts an exclusion that shifts job indexes.
	ForceExclude bool
	// Types maps a default type to the site's name for it.
	Types map[string]string
	// ShardsPerGPU, if not nil, gives the number of shards, unless more are declared.
	ShardsPerGPU *int
	Features     []string
	OmitCores    bool
	// OmitLinks never writes Links, and ForceLinks writes them whatever the release. With neither, they are written where they help.
	OmitLinks, ForceLinks bool
	// SlurmRelease overrides the node's.
	SlurmRelease Release
	// AutoDetectOff overrides the choice of the fragment's AutoDetect line.
	AutoDetectOff Scope
}

// ExclusionError refuses a [Policy] that would put jobs on the wrong GPUs.
type ExclusionError struct{ Excluded, Listed GPU }

func (e *ExclusionError) Error() string {
	return fmt.Sprintf("exclude leaves out %s ahead of %s, so jobs would land on the wrong GPUs; "+
		"unbind it from its driver instead, or set force_exclude = yes", e.Excluded.Label(), e.Listed.Label())
}

// Excludes reports whether the policy leaves g out by name.
func (p Policy) Excludes(g GPU) bool { return slices.ContainsFunc(p.Exclude, g.isCalled) }

func (g GPU) isCalled(name string) bool {
	name = strings.ToLower(name)
	isFile := func(file string) bool {
		file = strings.ToLower(file)
		return file == name || strings.HasSuffix(file, "/"+name)
	}
	return kernelAddress(name) == g.PCI || name == g.Model || slices.Contains(g.defaultTypes(), name) ||
		g.UniqueID != "" && name == strings.ToLower(g.UniqueID) || slices.ContainsFunc(g.Files, isFile)
}

var addressPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2})(\.[0-7])?$`)
})

// kernelAddress turns a PCI address as lspci, nvidia-smi or an Xid message prints it into the kernel's form.
func kernelAddress(name string) string {
	match := addressPattern().FindStringSubmatch(name)
	if match == nil {
		return name
	}
	domain, _ := strconv.ParseUint(cmp.Or(match[1], "0"), 16, 32) // The pattern admits only what fits.
	return fmt.Sprintf("%04x:%s%s", domain, match[2], cmp.Or(match[3], ".0"))
}

// Select fills GPUs and LeftOut from found: every GPU in its runtime's order, with Links over that list.
// It replaces any earlier selection. The node is complete even when the result is an [ExclusionError].
func (n *Node) Select(found []GPU, p Policy) error {
	found = slices.Clone(found)
	n.GPUs, n.LeftOut = make([]GPU, 0, len(found)), nil
	n.Findings = slices.DeleteFunc(n.Findings, func(f Finding) bool { return madeBySelect(f, found) })
	for _, name := range slices.Concat(p.Exclude, p.Include) {
		if !slices.ContainsFunc(found, func(g GPU) bool { return g.isCalled(name) }) {
			n.Report(Finding{Severity: Info, Code: codes.SettingUnused,
				Message: fmt.Sprintf("exclude or include names %q, which matches no GPU of this node", name)})
		}
	}
	for i := range found {
		n.omitByPolicy(&found[i], p)
	}
	n.Accelerator = accelerator(found)
	n.chooseVendor(found, p)

	var kept []int
	for i, g := range found {
		if g.Omitted == "" {
			kept = append(kept, i)
		}
	}
	for _, g := range found {
		links := g.Links
		g.Links = nil
		if g.Omitted != "" {
			n.LeftOut = append(n.LeftOut, g)
			continue
		}
		if links != nil {
			g.Links = make([]int, 0, len(kept))
			for _, peer := range kept {
				g.Links = append(g.Links, links[peer])
			}
		}
		n.GPUs = append(n.GPUs, g)
	}
	return n.reportShifts(p)
}

func (n *Node) omitByPolicy(g *GPU, p Policy) {
	switch {
	case p.Excludes(*g):
		g.Omitted = OmitExcluded
		n.Findings = slices.DeleteFunc(n.Findings, func(f Finding) bool { return f.Device == g.PCI && g.RuntimeIndex < 0 })
		n.Report(Finding{Severity: Info, Code: codes.Excluded, Device: g.PCI, Message: "left out by the exclude setting"})
	case g.Omitted == "" && g.Integrated && !slices.ContainsFunc(p.Include, g.isCalled):
		g.Omitted = OmitIntegrated
		n.Report(Finding{Severity: Warning, Code: codes.Integrated, Device: g.PCI,
			Message: fmt.Sprintf("integrated graphics (%s) is left out", g.Model),
			Remedy:  "to schedule it, set include = " + g.PCI})
	}
}

// Ahead reports whether the runtime gives g a lower index than other.
func (g GPU) Ahead(other GPU) bool {
	return g.Vendor == other.Vendor && g.RuntimeIndex >= 0 && g.RuntimeIndex < other.RuntimeIndex
}

// reportShifts finds unlisted GPUs that take a runtime index which Slurm gives to a listed one.
func (n *Node) reportShifts(p Policy) (refusal error) {
	for _, out := range n.LeftOut {
		i := slices.IndexFunc(n.GPUs, out.Ahead)
		if i < 0 {
			continue
		}
		if out.Omitted == OmitExcluded && !p.ForceExclude && refusal == nil {
			refusal = &ExclusionError{out, n.GPUs[i]}
		}
		n.Report(Finding{Severity: Error, Code: codes.IndexShift, Device: out.PCI,
			Message: fmt.Sprintf("is left out (%s) but the runtime counts it before %s, so jobs land on the wrong GPU, "+
				"even with ConstrainDevices", out.Omitted, n.GPUs[i].Label()),
			Remedy: "unbind it from its driver or disable it in the firmware, or let Slurm schedule it"})
	}
	return refusal
}

// madeBySelect reports whether Select made a finding. Detection uses the same codes for the GPUs that it leaves out itself.
func madeBySelect(f Finding, found []GPU) bool {
	earlier := slices.ContainsFunc(At(found, f.Device), func(g GPU) bool {
		return g.Omitted == OmitDriverExcluded || g.Omitted == OmitOtherVendor && f.Code == codes.OtherVendor
	})
	return codes.Table[f.Code].Class == codes.Choice && !earlier
}
