package sysfs

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
)

// NICName returns what users call a network card and the class that gives the name, or "" if no driver has named it.
func NICName(fsys FS, address string) (name, class string) {
	for _, class := range []string{"infiniband", "cxi", "net"} {
		if names, _ := List(fsys, pciPath(address, class)); len(names) > 0 { // An absent class is the usual case.
			return WithoutMAC(tidy(names[0])), class
		}
	}
	return "", ""
}

// WithoutMAC drops the hardware address from an interface name such as enx0c42a1b2c3d4.
func WithoutMAC(name string) string {
	if len(name) == 15 && strings.HasPrefix(name, "enx") {
		return "enx"
	}
	return name
}

var speedPattern = regexp.MustCompile(`([0-9.]+) ?G`)

// mbps reads "400 Gb/sec (4X NDR)" or Slingshot's "BS_200G".
func mbps(rate string) int {
	match := speedPattern.FindStringSubmatch(rate)
	if match == nil {
		return 0
	}
	gbps, _ := strconv.ParseFloat(match[1], 64) // On error it is 0, which means unknown.
	return int(min(gbps, 1e6) * 1000)
}

// ReadPorts returns the ports of a network card. If it returns an error, some or all ports are missing.
func ReadPorts(fsys FS, address, name, class string) ([]gres.Port, error) {
	port := gres.Port{NIC: name, PCI: address, Number: 1}
	switch class {
	case "infiniband":
		return readRDMAPorts(fsys, port)
	case "cxi":
		stateFile, speedFile := "port/link", "port/speed"
		link, err := readText(fsys, pciPath(address, stateFile))
		if Absent(err) { // Slingshot 400 has a folder for each port.
			stateFile, speedFile = "port/0/link/state", "port/0/link/speed"
			link, err = readText(fsys, pciPath(address, stateFile))
		}
		if err != nil {
			return nil, ignoreAbsent(err)
		}
		speed, _ := readText(fsys, pciPath(address, speedFile)) // Only some drivers have it.
		port.Kind, port.Up, port.Mbps = layout.Slingshot, link == "up", mbps(speed)
	default:
		dir := pciPath(address, "net/"+name)
		state, err := readText(fsys, dir+"/operstate")
		if err != nil {
			return nil, ignoreAbsent(err)
		}
		speed, _ := readInt(fsys, dir+"/speed") // It fails while the link is down.
		port.Kind, port.Up, port.Mbps = layout.Ethernet, state == "up", max(speed, 0)
	}
	return []gres.Port{port}, nil
}

func ignoreAbsent(err error) error {
	if Absent(err) {
		return nil
	}
	return err
}

func readRDMAPorts(fsys FS, port gres.Port) ([]gres.Port, error) {
	dir := pciPath(port.PCI, "infiniband/"+port.NIC+"/ports")
	numbers, first := numbered(fsys, dir, "")
	var ports []gres.Port
	for _, number := range numbers {
		file := dir + "/" + strconv.Itoa(number) + "/"
		state, err := readText(fsys, file+"state")
		if err == nil && !strings.Contains(state, ":") {
			err = garbled(file+"state", state)
		}
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		rate, _ := readText(fsys, file+"rate") // It fails on some ports that are down.
		port.Number, port.Kind = number, rdmaKind(fsys, port, file)
		port.Up, port.Mbps = strings.Contains(state, "ACTIVE"), mbps(rate)
		ports = append(ports, port)
	}
	return ports, ignoreAbsent(first)
}

func rdmaKind(fsys FS, port gres.Port, portDir string) string {
	layer, _ := readText(fsys, portDir+"link_layer") // Kernels without the file know only InfiniBand.
	switch layer {
	case "Unknown":
		return layout.EFA
	case "Ethernet":
		nodeType, _ := readText(fsys, pciPath(port.PCI, "infiniband/"+port.NIC+"/node_type"))
		if strings.Contains(nodeType, "RNIC") {
			return layout.IWARP
		}
		return layout.RoCE
	}
	return layout.InfiniBand
}

// ReadLinkDowned returns how often an RDMA port has lost its link. InfiniBand's counter stops at 255.
func ReadLinkDowned(fsys FS, port gres.Port) (count int, known bool) {
	count, err := readInt(fsys, pciPath(port.PCI, "infiniband/"+port.NIC+"/ports/"+strconv.Itoa(port.Number)+"/counters/link_downed"))
	return count, err == nil && count >= 0
}
