package sysfs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const kfdDir = "/sys/class/kfd/kfd/topology/nodes"

// KFDNode is a GPU or partition of the topology that the ROCm runtime reads.
type KFDNode struct {
	ID           int
	Domain       int
	Location     int
	RenderMinor  int
	DeviceID     int
	GFXTarget    int
	ComputeUnits int
	Dies         int
	UniqueID     uint64 // shared by partitions before Linux 6.18
	HiveID       uint64
}

// KFD is the topology's GPUs, in the runtime's order.
type KFD struct {
	GPUs []KFDNode
	// Confined counts the nodes that a device cgroup hides.
	Confined int
	// Unreadable has an error for each node that may or may not be a GPU.
	Unreadable []error
}

// ReadKFD reads the topology. It fails as [Absent] when the driver is not loaded.
func ReadKFD(fsys FS) (KFD, error) {
	ids, err := numbered(fsys, kfdDir, "")
	var kfd KFD
	for _, id := range ids {
		node, isGPU, err := readKFDNode(fsys, id)
		switch {
		case Confined(err):
			kfd.Confined++
		case err != nil:
			kfd.Unreadable = append(kfd.Unreadable, err)
		case isGPU:
			kfd.GPUs = append(kfd.GPUs, node)
		}
	}
	return kfd, err
}

func kfdPath(id int, name string) string { return kfdDir + "/" + strconv.Itoa(id) + "/" + name }

func readKFDNode(fsys FS, id int) (node KFDNode, isGPU bool, err error) {
	path := kfdPath(id, "properties")
	p, err := readProperties(fsys, path, "simd_count")
	if err != nil || p.get("simd_count") == 0 {
		return node, false, err
	}
	node = KFDNode{
		ID: id, Domain: p.get("domain"), Location: p.get("location_id"), RenderMinor: p.get("drm_render_minor"),
		DeviceID: p.get("device_id"), GFXTarget: p.get("gfx_target_version"), Dies: p.get("num_xcc"),
		ComputeUnits: p.get("simd_count") / cmp.Or(p.get("simd_per_cu"), 4),
	}
	node.UniqueID, _ = p.lookup("unique_id")
	node.HiveID, _ = p.lookup("hive_id")
	if _, located := p.lookup("location_id"); !located || node.RenderMinor == 0 || node.DeviceID == 0 {
		return node, false, fmt.Errorf("read %s: a GPU without location_id, device_id or drm_render_minor", path)
	}
	return node, true, nil
}

// Address is the node's PCI address if its function bits are taken as such, and the address of function 0.
// On most kernels the bits number a partition instead.
func (n KFDNode) Address() (literal, base string) {
	bus, device := n.Location>>8&0xff, n.Location>>3&0x1f
	return Address(n.Domain, bus, device, n.Location&7), Address(n.Domain, bus, device, 0)
}

// ReadMemoryMiB returns the node's own memory.
func (n KFDNode) ReadMemoryMiB(fsys FS) (int, error) {
	p, err := readProperties(fsys, kfdPath(n.ID, "mem_banks/0/properties"), "size_in_bytes")
	size, _ := p.lookup("size_in_bytes")
	return int(size >> 20), err
}

// IOLink is a connection to another KFD node.
type IOLink struct {
	To                         int
	XGMI                       bool
	Weight                     int
	MinBandwidth, MaxBandwidth int
}

// ReadLinks returns the links that it could read, and the first error.
func (n KFDNode) ReadLinks(fsys FS) ([]IOLink, error) {
	const xgmi = 11
	ids, first := numbered(fsys, kfdPath(n.ID, "io_links"), "")
	var links []IOLink
	for _, id := range ids {
		p, err := readProperties(fsys, kfdPath(n.ID, "io_links/"+strconv.Itoa(id)+"/properties"), "type", "node_to", "weight")
		if err == nil {
			links = append(links,
				IOLink{p.get("node_to"), p.get("type") == xgmi, p.get("weight"), p.get("min_bandwidth"), p.get("max_bandwidth")})
		} else if !Confined(err) { // A link to a hidden GPU is hidden too.
			first = cmp.Or(first, err)
		}
	}
	return links, first
}

// Count is the number of XGMI links that lead straight to the peer.
func (l IOLink) Count() int {
	const oneHop, most = 15, 64
	switch {
	case !l.XGMI || l.Weight > oneHop:
		return 0
	case l.MinBandwidth == 0: // MI100 gives no bandwidths.
		return 1
	}
	return min(max(l.MaxBandwidth/l.MinBandwidth, 1), most)
}

// properties is a file with a line for each key and its number.
type properties string

func readProperties(fsys FS, path string, required ...string) (properties, error) {
	content, err := fsys.Read(File, path)
	if err != nil {
		return "", err
	}
	for _, key := range required {
		if _, ok := properties(content).lookup(key); !ok {
			return "", garbled(path, content)
		}
	}
	return properties(content), nil
}

func (p properties) lookup(key string) (uint64, bool) {
	rest, found := strings.CutPrefix(string(p), key+" ")
	if !found {
		_, rest, _ = strings.Cut(string(p), "\n"+key+" ")
	}
	digits, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 64)
	if err != nil {
		return 0, false
	}
	return value, true
}

// get returns a 32-bit property; 0 if the kernel is too old to have it.
func (p properties) get(key string) int {
	value, _ := p.lookup(key)
	return int(uint32(value))
}
