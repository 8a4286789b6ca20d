package sysfs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/layout"
)

const (
	// RoutesFile lists the IPv4 routes.
	RoutesFile = "/proc/net/route"
	// SwitchManagementMark appears in the product data of a card that manages NVSwitches.
	SwitchManagementMark = "SW_MNG"
)

// SubnetPrefix returns the first half of an InfiniBand GID. The second half is the port's own.
func SubnetPrefix(gid string) string {
	return strings.TrimSpace(gid[:min(len(gid), len("fe80:0000:0000:0000"))])
}

// ReadSubnet returns a text that is equal for cards on one subnet, or "" if the kernel does not report it.
func ReadSubnet(fsys FS, card layout.Card) string {
	gid, err := readText(fsys, pciPath(card.PCI, fmt.Sprintf("infiniband/%s/ports/%d/gids/0", card.Name, card.Port)))
	if err != nil && !Absent(err) {
		return "unknown for " + card.Name
	}
	if card.Kind != layout.RoCE {
		return SubnetPrefix(gid)
	}
	// A RoCE port's first GID is link-local, so its IP network decides.
	const name, destination, gateway, mask = 0, 1, 2, 7
	interfaces, _ := List(fsys, pciPath(card.PCI, "net")) // Without one, no route matches.
	routes, _ := fsys.Read(File, RoutesFile)
	for line := range strings.Lines(routes) {
		if f := strings.Fields(line); len(f) > mask && slices.Contains(interfaces, f[name]) && f[gateway] == "00000000" {
			return f[destination] + "/" + f[mask]
		}
	}
	return SubnetPrefix(gid)
}

// VerbsDenied reports whether an RDMA card has a device file for programs that this process cannot open.
func VerbsDenied(fsys FS, address string) bool {
	names, _ := List(fsys, pciPath(address, "infiniband_verbs")) // Without the folder nothing is known.
	if len(names) == 0 {
		return false
	}
	_, err := fsys.Read(Device, "/dev/infiniband/"+names[0])
	return err != nil
}

// ManagesSwitches reports whether a function's product data marks it as an NVSwitch's manager. Only root can read that.
func ManagesSwitches(fsys FS, address string) bool {
	data, _ := fsys.Read(File, pciPath(address, "vpd"))
	return strings.Contains(data, SwitchManagementMark)
}

// IsVirtual reports whether a function is one of SR-IOV's.
func IsVirtual(fsys FS, address string) bool {
	_, err := fsys.Read(Link, pciPath(address, "physfn"))
	return err == nil
}
