package gres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// accelerator names the runtime of the GPUs that work.
func accelerator(found []GPU) string {
	var runtimes []string
	for _, v := range vendors.All {
		if slices.ContainsFunc(found, func(g GPU) bool { return g.Vendor == Vendor(v.Name) && g.Omitted == "" }) {
			runtimes = append(runtimes, v.Runtime)
		}
	}
	switch len(runtimes) {
	case 0:
		return "none"
	case 1:
		return runtimes[0]
	}
	return "both"
}

// commonestVendor returns the vendor with the most GPUs. It also counts GPUs that are still coming up, and failed ones
// of a vendor that has a working one, so that neither a slow start nor a fault changes the answer.
func commonestVendor(found []GPU) Vendor {
	var commonest Vendor
	most := -1
	for _, v := range vendors.All {
		states := []Omission{"", OmitNotReady, OmitNoDeviceFile}
		if slices.ContainsFunc(found, func(g GPU) bool { return g.Vendor == Vendor(v.Name) && g.Omitted == "" }) {
			states = append(states, OmitNoDriver, OmitLost, OmitUnreadable)
		}
		counted := slices.DeleteFunc(slices.Clone(found), func(g GPU) bool {
			return g.Vendor != Vendor(v.Name) || !slices.Contains(states, g.Omitted)
		})
		if count := len(Addresses(counted)); count > most {
			commonest, most = Vendor(v.Name), count
		}
	}
	return commonest
}

// chooseVendor keeps one vendor, since a job's indexes are right for two only with ConstrainDevices.
func (n *Node) chooseVendor(found []GPU, p Policy) {
	if p.Vendor == "all" {
		return
	}
	chosen, severity := Vendor(p.Vendor), Info
	if chosen == "" {
		chosen, severity = cmp.Or(p.PreferredVendor, commonestVendor(found)), Warning
	}
	for _, v := range vendors.All {
		var left []GPU
		for i, g := range found {
			if g.Vendor == Vendor(v.Name) && g.Vendor != chosen && g.Omitted == "" {
				found[i].Omitted = OmitOtherVendor
				left = append(left, g)
			}
		}
		if addresses := Addresses(left); len(addresses) > 0 {
			n.Report(Finding{Severity: severity, Code: codes.OtherVendor,
				Message: fmt.Sprintf("%s left out: %s", wording.Count(len(addresses), v.Title+" GPU"), wording.List(addresses)),
				Remedy:  "set vendor = " + v.Name + " to give Slurm those instead, or vendor = all (needs ConstrainDevices=yes)"})
		}
	}
}
