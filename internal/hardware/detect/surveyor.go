package detect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// surveyor finds the GPUs of one vendor.
type surveyor interface {
	// request says what to ask of the vendor's library, or that it is not wanted.
	request(bus sysfs.Bus, o Options) (r probe.Request, wanted bool)
	// survey lists the GPUs in the order of the vendor's runtime.
	survey(fsys sysfs.FS, in input) survey
	// confirm compares a finished survey with the library's answer.
	confirm(s survey, answer probe.Attempt) []gres.Finding
	// vitals reads the changing values of the GPU at an address, which is awake.
	vitals(fsys sysfs.FS, address string, r Result) Vitals
	// loads reads, by address, how hard some of the vendor's GPUs work. devices is NVML's answer.
	loads(fsys sysfs.FS, gpus []gres.GPU, depth Depth, devices []nvml.Device) map[string]Load
	// processes returns, by process id, the memory that each process has on a GPU. It fails if that is unknown.
	processes(fsys sysfs.FS, g gres.GPU, r Result) (map[int]int, error)
}

// surveyors has one for each row of [vendors.All].
var surveyors = map[gres.Vendor]surveyor{
	gres.AMD:    amdSurveyor{},
	gres.NVIDIA: nvidiaSurveyor{},
	gres.Intel:  intelSurveyor{},
}

// input is what a surveyor starts from.
type input struct {
	Options
	bus sysfs.Bus
	// attempts waits for the library, which is being asked in the background.
	attempts func() []probe.Attempt
}

// survey is what one stage of detection found.
type survey struct {
	gpus     []gres.GPU // with Links over this list
	drivers  []gres.Driver
	findings []gres.Finding
	confined bool
	// systemMemoryMiB is the GPUs' memory that the kernel counts in MemTotal.
	systemMemoryMiB int
	// failure is set when the list of GPUs cannot be trusted to be whole.
	failure error
	// libraryErr is set when the library was to be the source, and gave no answer.
	libraryErr error
}

func (s *survey) report(severity gres.Severity, code, device, message, remedy string) {
	s.findings = append(s.findings, gres.Finding{Severity: severity, Code: code, Device: device, Message: message, Remedy: remedy})
}

// unreadable reports a fact that detection can do without.
func (s *survey) unreadable(device, fact string, err error) {
	if err != nil {
		s.report(gres.Warning, codes.Unreadable, device, fmt.Sprintf("cannot determine %s: %v", fact, err),
			"if this lasts, look at `dmesg` for a GPU reset")
	}
}

// addDrivers notes those of a vendor's drivers that are loaded.
func (s *survey) addDrivers(fsys sysfs.FS, v vendors.Vendor) {
	for _, name := range v.Drivers {
		if driver, loaded := sysfs.ReadDriver(fsys, name); loaded {
			s.drivers = append(s.drivers, driver)
		}
	}
}

// numberUsable gives each usable GPU its index, for a runtime that skips the others.
func (s *survey) numberUsable() {
	next := 0
	for i := range s.gpus {
		if s.gpus[i].Omitted == "" {
			s.gpus[i].RuntimeIndex = next
			next++
		}
	}
}

// add appends another vendor's survey, and widens each GPU's Links to the joined list.
func (s *survey) add(other survey) {
	before := len(s.gpus)
	s.gpus = append(s.gpus, other.gpus...)
	for i, g := range s.gpus {
		switch {
		case g.Links == nil || len(g.Links) == len(s.gpus):
		case i < before:
			s.gpus[i].Links = slices.Concat(g.Links, make([]int, len(other.gpus)))
		default:
			s.gpus[i].Links = slices.Concat(make([]int, before), g.Links)
		}
	}
	s.drivers = append(s.drivers, other.drivers...)
	s.findings = append(s.findings, other.findings...)
	s.systemMemoryMiB += other.systemMemoryMiB
	s.confined = s.confined || other.confined
	s.failure = cmp.Or(s.failure, other.failure)
	s.libraryErr = cmp.Or(s.libraryErr, other.libraryErr)
}

// hasCards reports whether the survey has a discrete GPU, working or not, that has not been given to another driver.
func (s *survey) hasCards() bool {
	return slices.ContainsFunc(s.gpus, func(g gres.GPU) bool { return !g.Integrated && g.Omitted != gres.OmitOtherDriver })
}

// standBy leaves out all of a vendor's GPUs, so that nothing about them can hold up or fail the others.
func (s *survey) standBy(v vendors.Vendor) {
	*s = survey{gpus: s.gpus}
	for i, g := range s.gpus {
		s.gpus[i].Omitted = gres.OmitOtherVendor
		s.report(gres.Info, codes.OtherVendor, g.PCI, "this "+v.Title+" GPU is left out, since the node has another vendor's",
			"set vendor = "+v.Name+" to give Slurm that instead, or vendor = all (needs ConstrainDevices=yes)")
	}
}
