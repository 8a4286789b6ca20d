package detect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// onBus returns a GPU with only the facts that the PCI bus gives.
func onBus(p sysfs.PCIGPU) gres.GPU {
	g := gres.GPU{Vendor: p.Vendor, PCI: p.Address, DeviceID: p.DeviceID, RuntimeIndex: -1, NUMA: -1}
	g.Identify(0)
	return g
}

// checkBinding says why a GPU is not bound to its driver or is off the bus. It returns "" if the GPU is fine.
func (s *survey) checkBinding(fsys sysfs.FS, p sysfs.PCIGPU) gres.Omission {
	drivers := vendors.Named(p.Vendor).Drivers
	driver := drivers[0]
	switch {
	case p.Driver == "" && p.Err == nil:
		s.report(gres.Warning, codes.NoDriver, p.Address, "the GPU is on the bus but has no driver",
			fmt.Sprintf("run `modprobe %s`; if it is loaded, `dmesg | grep %s` tells why it refused the GPU", driver, p.Address))
		return gres.OmitNoDriver
	case p.Driver == "vfio-pci" || p.Driver == "pci-stub":
		s.report(gres.Info, codes.OtherDriver, p.Address, "the GPU is set aside for a virtual machine ("+p.Driver+")", "")
		return gres.OmitOtherDriver
	case p.Driver != "" && !slices.Contains(drivers, p.Driver):
		s.report(gres.Warning, codes.OtherDriver, p.Address, "the GPU has the driver "+p.Driver+", which cannot compute",
			fmt.Sprintf("bind it to %s, or set exclude = %s", driver, p.Address))
		return gres.OmitOtherDriver
	}
	if off, _ := sysfs.OffBus(fsys, p.Address); off { // A failed read does not prove that the GPU is gone.
		return s.lost(p.Address, "the GPU has fallen off the bus")
	}
	return ""
}

func (s *survey) lost(address, message string) gres.Omission {
	s.report(gres.Error, codes.GPULost, address, message, "power-cycle the node; if the GPU is still missing, reseat or replace it")
	return gres.OmitLost
}

// fail marks a GPU whose state is unknown. Detection then fails, since listing only the others could put jobs on the wrong GPUs.
func (s *survey) fail(address string, err error) gres.Omission {
	s.report(gres.Error, codes.Unreadable, address, "cannot read the GPU's state: "+err.Error(),
		"look at `dmesg`, then reset the GPU or reboot")
	s.failure = cmp.Or(s.failure, fmt.Errorf("%s: %w", address, err))
	return gres.OmitUnreadable
}

// checkFiles says why the runtime would skip a GPU because of its device files. It returns "" if the files are fine.
func (s *survey) checkFiles(fsys sysfs.FS, g gres.GPU, remedy string) gres.Omission {
	for _, file := range g.Files {
		switch _, err := fsys.Read(sysfs.Device, file); {
		case sysfs.Confined(err):
			s.confined = true
			return gres.OmitConfined
		case err == nil || errors.Is(err, fs.ErrPermission): // The file exists, even if this user cannot open it.
		case sysfs.Absent(err):
			s.report(gres.Warning, codes.NoDeviceFile, g.PCI, file+" is missing, so the GPU is left out", remedy)
			return gres.OmitNoDeviceFile
		default:
			return s.fail(g.PCI, err)
		}
	}
	return ""
}
