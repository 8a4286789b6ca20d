package detect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// requireAnswer returns the library's answer for source = rsmi, where having none is an error.
func requireAnswer(attempts []probe.Attempt, bus sysfs.Bus) (*probe.Attempt, error) {
	switch {
	case answer(attempts) != nil:
		return answer(attempts), nil
	case len(attempts) == 0 || attempts[len(attempts)-1].Status == probe.NotFound:
		return nil, ErrNoLibrary
	case !bus.Has(gres.AMD) && attempts[len(attempts)-1].Status == probe.InitFailed:
		return nil, nil //nolint:nilnil // That is how the library says "no GPU".
	}
	return nil, errors.New("--source rsmi: the library gave no answer; the default source does not need it")
}

// mergeLibrary puts the library's ids on KFD's nodes, and appends the devices that KFD lacks.
func (s *survey) mergeLibrary(nodes []sysfs.KFDNode, devices []probe.AMDDevice) []sysfs.KFDNode {
	for _, d := range devices {
		i := slices.IndexFunc(nodes, func(node sysfs.KFDNode) bool { return node.RenderMinor == d.RenderMinor })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, sysfs.KFDNode{ID: -1, RenderMinor: d.RenderMinor})
			_, address := libraryNode(d).Address()
			s.report(gres.Warning, codes.OrderUnknown, address,
				"KFD does not list this GPU, so its position in the runtime's order is unknown; it is listed last",
				"set ConstrainDevices=yes, or fix KFD (see `gresgen doctor`)")
		}
		node := &nodes[i]
		node.Domain, node.Location = d.Domain, d.Location
		node.DeviceID, node.UniqueID = cmp.Or(d.DeviceID, node.DeviceID), cmp.Or(d.UniqueID, node.UniqueID)
	}
	return nodes
}

func libraryNode(d probe.AMDDevice) sysfs.KFDNode {
	return sysfs.KFDNode{Domain: d.Domain, Location: d.Location}
}

func libraryLinks(devices []probe.AMDDevice, minor int) []probe.AMDLink {
	if i := slices.IndexFunc(devices, func(d probe.AMDDevice) bool { return d.RenderMinor == minor }); i >= 0 {
		return devices[i].Links
	}
	return nil
}

func linkCount(l probe.AMDLink) int {
	return sysfs.IOLink{XGMI: l.XGMI, Weight: l.Weight, MinBandwidth: l.MinBandwidth, MaxBandwidth: l.MaxBandwidth}.Count()
}

// confirm warns where the library and the kernel disagree. They are joined on the render minor.
func (amdSurveyor) confirm(s survey, answer probe.Attempt) (findings []gres.Finding) {
	if s.failure != nil || s.confined {
		return nil
	}
	gpus, devices := s.gpus, answer.AMD
	disagree := func(device, message string) {
		findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.LibraryDisagrees, Device: device, Message: message,
			Remedy: "jobs see what the kernel reports; a newer rocm-smi-lib should agree with it"})
	}
	indexOf := func(minor int) int {
		file := renderFile(minor)
		return slices.IndexFunc(gpus, func(g gres.GPU) bool { return slices.Contains(g.Files, file) })
	}
	shared := 0
	for _, d := range devices {
		literal, base := libraryNode(d).Address()
		i := indexOf(d.RenderMinor)
		if i < 0 {
			disagree(base, "the library sees "+renderFile(d.RenderMinor)+", which KFD does not list")
			continue
		}
		shared++
		g := gpus[i]
		switch id := fmt.Sprintf("%04x", d.DeviceID); {
		case g.PCI != literal && g.PCI != base:
			disagree(g.PCI, fmt.Sprintf("the library puts %s at %s", g.Files[0], base))
		case d.DeviceID != 0 && id != g.DeviceID:
			disagree(g.PCI, fmt.Sprintf("the library gives the device id %s, the kernel %s", id, g.DeviceID))
		case g.Mode() == "SPX" && d.UniqueID != 0 && g.UniqueID != "" && uniqueID(d.UniqueID) != g.UniqueID:
			disagree(g.PCI, fmt.Sprintf("the library gives the unique id %s, the kernel %s", uniqueID(d.UniqueID), g.UniqueID))
		}
		for _, link := range d.Links {
			if j := indexOf(link.To); j >= 0 && g.Mode() == "SPX" && gpus[j].Mode() == "SPX" && linkCount(link) != g.Links[j] {
				disagree(g.PCI, fmt.Sprintf("the library counts %d links to %s, the kernel %d", linkCount(link), gpus[j].PCI, g.Links[j]))
			}
		}
	}
	inKFD := 0
	for _, g := range gpus {
		inKFD += len(g.Files)
	}
	if shared < inKFD {
		disagree("", fmt.Sprintf("the library sees %d of %d GPUs", shared, inKFD))
	}
	return findings
}
