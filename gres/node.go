// Package gres describes a node's GPUs and holds the rules that lead from
// hardware to Slurm's Type, Cores, Links and order. It does no I/O.
//
// A [Node] starts as hardware facts. [Node.Select] decides which GPUs Slurm
// gets, and [Node.Follow] fits them to what the site has declared.
package gres

import (
	"slices"
	"strings"
)

// Node is everything known about one machine. Its JSON form is versioned; see [Decode].
type Node struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Reference is set for a record that describes a kind of node rather than one machine.
	Reference   bool   `json:"reference,omitempty"`
	Accelerator string `json:"accelerator"` // rocm, cuda, oneapi, both or none
	CPU         CPU    `json:"cpu"`
	MemoryMiB   int    `json:"memory_mib"`
	// GPUMemoryMiB is the part of MemoryMiB that is GPUs' memory, which the kernel shows as NUMA nodes on Grace Hopper.
	GPUMemoryMiB int `json:"gpu_memory_mib,omitempty"`
	// GPUs are those that Slurm gets, in the order in which jobs count them.
	GPUs    []GPU `json:"gpus"`
	LeftOut []GPU `json:"left_out,omitempty"`
	// Missing holds GPUs that the hook listed earlier in this boot, and that have failed since.
	Missing []GPU `json:"missing,omitempty"`
	NICs    []NIC `json:"nics,omitempty"`
	// Ports are those of the NICs.
	Ports     []Port    `json:"ports,omitempty"`
	Drivers   []Driver  `json:"drivers,omitempty"`
	Libraries []Library `json:"libraries,omitempty"`
	Declared  *Declared `json:"declared,omitempty"`
	// SlurmRelease is the release of the cluster's Slurm. Follow adapts the configuration to it.
	SlurmRelease Release   `json:"slurm_release,omitempty"`
	Slurm        Slurm     `json:"slurm"`
	Findings     []Finding `json:"findings"`
}

// New returns an empty node of the current format.
func New(name string) *Node {
	return &Node{Format: jsonFormat, Version: jsonVersion, Name: name, Accelerator: "none", GPUs: []GPU{}, Findings: []Finding{}}
}

// All returns the GPUs that Slurm gets, then those left out.
func (n *Node) All() []GPU { return slices.Concat(n.GPUs, n.LeftOut) }

// Geometry is a node's processors as Slurm counts them.
type Geometry struct {
	CPUs           int `json:"cpus"`
	Sockets        int `json:"sockets"`
	CoresPerSocket int `json:"cores_per_socket"`
	ThreadsPerCore int `json:"threads_per_core"`
}

// Cores is the number of cores in all sockets.
func (g Geometry) Cores() int { return g.Sockets * g.CoresPerSocket }

// CPU is the processors as `slurmd -C` finds them. It is zero if they could not be read.
type CPU struct {
	Geometry
	// Uneven is set when the sockets have different numbers of cores, or the cores of threads.
	Uneven   bool       `json:"uneven,omitempty"`
	L3Caches int        `json:"l3_caches,omitempty"`
	NUMA     []NUMANode `json:"numa,omitempty"`
}

// NUMANode is a NUMA node that has cores.
type NUMANode struct {
	ID     int    `json:"id"`
	Socket int    `json:"socket"`
	Cores  string `json:"cores"` // logical core indexes
}

// NIC is a network card.
type NIC struct {
	Name string `json:"name"`
	PCI  string `json:"pci"`
	NUMA int    `json:"numa"`
	RDMA bool   `json:"rdma,omitempty"`
	// Internal is set for a card that only manages the node's NVSwitches, and reaches no other node.
	Internal bool `json:"internal,omitempty"`
}

// Port is a port of a network card.
type Port struct {
	NIC    string `json:"nic"`
	PCI    string `json:"pci"`
	Number int    `json:"number"`
	// Kind is infiniband, roce, slingshot, efa, iwarp or ethernet.
	Kind string `json:"kind"`
	Up   bool   `json:"up"`
	Mbps int    `json:"mbps,omitempty"` // 0 if unknown
}

// Driver is a loaded kernel driver.
type Driver struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	External bool   `json:"external"` // the vendor's build, not the kernel's own
}

func (d Driver) String() string {
	if !d.External {
		return d.Name + " (in-kernel)"
	}
	return d.Name + " " + d.Version + " (external)"
}

// Library is one attempt to ask a vendor library.
type Library struct {
	Name    string `json:"name"`
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"`
	// Status is ok, not-found, untrusted, unloadable, crashed, hung, init-failed or mismatch.
	Status string `json:"status"`
}

func (l Library) String() string {
	return strings.Join(strings.Fields(l.Name+" "+l.Version+" "+l.Path), " ") + " (" + l.Status + ")"
}

// Slurm is the node's Slurm configuration, apart from what each [GPU] holds.
type Slurm struct {
	Geometry   Geometry   `json:"geometry"`
	RealMemory int        `json:"real_memory"`
	Gres       []Resource `json:"gres,omitempty"`
	Features   []string   `json:"features,omitempty"`
	// AutoDetectOff says how the fragment turns Slurm's own detection off.
	AutoDetectOff Scope `json:"autodetect_off"`
	// OmitLinks is set where Slurm would refuse or misread the GPUs' Links, or the site wants none.
	OmitLinks bool `json:"omit_links,omitempty"`
}

// Scope is the form of an AutoDetect line.
type Scope string

// The forms of the fragment's AutoDetect line.
const (
	ScopeNode   Scope = "node"   // NodeName=c1 AutoDetect=off
	ScopeGlobal Scope = "global" // AutoDetect=off
	ScopeNone   Scope = "none"
)
