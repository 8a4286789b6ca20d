package detect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// Reselect chooses the GPUs again, using the declaration and the node that the hook last wrote. Both may be nil.
func (r *Result) Reselect(p gres.Policy, declared *gres.Declared, last *gres.Node) {
	declared, last = cmp.Or(declared, &gres.Declared{}), cmp.Or(last, &gres.Node{})
	p.PreferredVendor = cmp.Or(declaredVendor(r.found, declared), earlierChoice(last))
	apus := wantedAPUs(r.Node, declared, last)
	if p.PreferredVendor != "" || apus != nil {
		p.Include = slices.Concat(p.Include, apus)
		r.Refusal = r.Node.Select(r.found, p)
	}
}

// declaredVendor returns the vendor that the declared types name, on a node that has several.
func declaredVendor(found []gres.GPU, declared *gres.Declared) gres.Vendor {
	if !slices.ContainsFunc(found, func(g gres.GPU) bool { return g.Vendor != found[0].Vendor }) {
		return ""
	}
	named := map[gres.Vendor]bool{}
	for _, g := range found {
		if declared.TypeOf(g) != "" && g.Omitted != gres.OmitOtherVendor {
			named[g.Vendor] = true
		}
	}
	if len(named) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(named))[0]
}

// earlierChoice returns the vendor that gresgen chose over another, so that losing GPUs does not change it.
// If the vendor setting made the choice, the finding is only an info, and the choice does not outlive the setting.
func earlierChoice(last *gres.Node) gres.Vendor {
	chosen := slices.Concat(last.GPUs, last.Missing)
	automatic := func(f gres.Finding) bool { return f.Code == codes.OtherVendor && f.Severity == gres.Warning }
	if len(chosen) == 0 || !slices.ContainsFunc(last.Findings, automatic) {
		return ""
	}
	return chosen[0].Vendor
}

// wantedAPUs returns the addresses of the integrated GPUs, if only they can account for the declared GPUs.
// They never replace a card that has failed or gone.
func wantedAPUs(n *gres.Node, declared *gres.Declared, last *gres.Node) []string {
	isCard := func(g gres.GPU) bool { return !g.Integrated }
	if len(n.GPUs) > 0 || slices.ContainsFunc(slices.Concat(n.LeftOut, last.GPUs, last.Missing), isCard) {
		return nil
	}
	apus := slices.DeleteFunc(slices.Clone(n.LeftOut), func(g gres.GPU) bool { return g.Omitted != gres.OmitIntegrated })
	trial := gres.Node{GPUs: apus}
	trial.Follow(declared, gres.Policy{})
	types := declared.GPUTypes()
	otherType := func(g gres.GPU) bool { return len(types) > 0 && !slices.Contains(types, g.Type) }
	if gres.Total(declared.Gres, "gpu") != len(apus) || slices.ContainsFunc(trial.GPUs, otherType) {
		return nil
	}
	return gres.Addresses(apus)
}
