package detect

import (
	"cmp"
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// Identity is what a vendor asks for in a claim. What is unknown is "". It is no part of a node's record or snapshot.
type Identity struct {
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
	VBIOS  string `json:"vbios,omitempty"`
	Driver string `json:"driver,omitempty"`
}

// Or fills what is unknown from another reading of the same GPU.
func (i Identity) Or(other Identity) Identity {
	return Identity{cmp.Or(i.Model, other.Model), cmp.Or(i.Serial, other.Serial),
		cmp.Or(i.VBIOS, other.VBIOS), cmp.Or(i.Driver, other.Driver)}
}

// ReadIdentity reads what can still be read of a GPU. Of one that has gone, that is little more than its driver.
func ReadIdentity(ctx context.Context, m Machine, result Result, g gres.GPU) Identity {
	identity, _ := Read(ctx, m, func(fsys sysfs.FS) Identity { // What cannot be read in time stays unknown.
		i := Identity{Model: g.Name, VBIOS: g.VBIOS}
		if g.Vendor == gres.AMD {
			i.Serial, i.VBIOS = sysfs.ReadSerial(fsys, g.PCI), cmp.Or(sysfs.ReadVBIOS(fsys, g.PCI), i.VBIOS)
		}
		vendor := vendors.Named(g.Vendor)
		i.Model = cmp.Or(i.Model, vendor.Models[g.DeviceID].Product)
		for _, d := range result.Node.Drivers {
			if slices.Contains(vendor.Drivers, d.Name) {
				i.Driver = d.Name + " " + cmp.Or(d.Version, "of Linux "+cmp.Or(sysfs.ReadKernelRelease(fsys), "(release unknown)"))
			}
		}
		return i
	})
	identity.Serial = cmp.Or(result.Serial(g.PCI), identity.Serial)
	return identity
}

// Serial returns the serial number that NVML has given for the GPU at an address, or "".
func (r Result) Serial(address string) string {
	if d := deviceAt(r.nvidia, address); d != nil {
		return wording.Printable(d.Serial)
	}
	return ""
}
