package detect

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

// Stalled reports whether NVML's answer about the GPU at an address was cut short.
func (r Result) Stalled(address string) bool {
	d := deviceAt(r.nvidia, address)
	return d != nil && d.Stall != nil
}

// completeStalled takes the description of each stalled GPU from an earlier answer, since half a list of MIG instances would mislead.
func completeStalled(devices, earlier []nvml.Device) []nvml.Device {
	devices = slices.Clone(devices)
	for i, d := range devices {
		if d.Stall != nil {
			known := cmp.Or(deviceAt(earlier, d.PCI), &nvml.Device{})
			devices[i].Instances, devices[i].MIG = known.Instances, cmp.Or(d.MIG, known.MIG)
			devices[i].Arch, devices[i].MemoryMiB = cmp.Or(d.Arch, known.Arch), cmp.Or(d.MemoryMiB, known.MemoryMiB)
		}
	}
	return devices
}

func (s *survey) reportStalls(devices []nvml.Device) {
	for _, d := range devices {
		if d.Stall != nil && d.PCI != "" {
			s.stalled(d.PCI, "the GPU", *d.Stall)
		}
	}
}

func (s *survey) stalled(address, which string, stall nvml.Stall) {
	call := wording.Printable(cmp.Or(stall.Function, "not reached"))
	s.report(gres.Warning, codes.LibraryHung, address,
		"NVML did not answer in time for "+which+" ("+call+"), so its faults may be hidden",
		"look at `dmesg` and `nvidia-smi -q -d ECC`; if every GPU is only slow, raise both library_timeout and timeout")
}

// placeStalls names the GPUs that stalled before they told their address. They are among those that NVML did not list.
func (s *survey) placeStalls(fsys sysfs.FS, stalls []nvml.Stall, unnamed []string, faults int) {
	unnamed = slices.DeleteFunc(slices.Clone(unnamed), func(address string) bool {
		g := gres.At(s.gpus, address)[0]
		if g.Omitted != "" {
			return true
		}
		_, err := fsys.Read(sysfs.Device, g.Files[0])
		return err != nil // NVML does not count a GPU that this user cannot open.
	})
	if len(unnamed) <= len(stalls) {
		for i, address := range unnamed {
			s.stalled(address, "the GPU", stalls[i])
		}
		return
	}
	s.stalled("", "one of "+wording.List(unnamed), stalls[0])
	if faults == 0 {
		s.report(gres.Error, codes.GPUUnreachable, "", "NVML cannot reach one of "+wording.List(unnamed)+", so CUDA cannot use it",
			unreachableRemedy)
	}
}
