package gres

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

// as returns the geometry that slurmd finds when unit stands for a socket.
func (c CPU) as(unit string) Geometry {
	sockets := 0
	switch unit {
	case "numa":
		sockets = len(c.NUMA)
	case "l3":
		sockets = c.L3Caches
	}
	g := c.Geometry
	if sockets > 0 {
		g.Sockets, g.CoresPerSocket = sockets, c.Cores()/sockets
	}
	return g
}

// SocketOf returns all cores of the one socket that holds the given cores, or "" if there is none.
// That is the only value of Cores that every Slurm release takes and that says something.
func (g Geometry) SocketOf(cores string) string {
	list, err := ranges.Parse(cores)
	if err != nil || len(list) == 0 || g.CoresPerSocket <= 0 {
		return ""
	}
	socket := list[0] / g.CoresPerSocket
	if socket >= g.Sockets || list[len(list)-1]/g.CoresPerSocket != socket {
		return ""
	}
	return ranges.Span(socket*g.CoresPerSocket, (socket+1)*g.CoresPerSocket-1)
}

func (n *Node) assignCores(d *Declared, omit bool) {
	for i := range n.GPUs {
		n.GPUs[i].Cores = ""
	}
	found := n.Slurm.Geometry
	// With CPUs= alone, Slurm makes a socket of each CPU.
	fits := d.Geometry.Cores() == n.CPU.Cores() && (d.Geometry.CoresPerSocket > 1 || n.CPU.CoresPerSocket == 1)
	if d.Listed && fits {
		n.Slurm.Geometry = d.Geometry
	}
	if omit || len(n.GPUs) == 0 {
		return
	}
	leaveOut := func(why, remedy string) {
		n.Report(Finding{Severity: Warning, Code: codes.CoresOmitted, Message: "Cores is left out, because " + why, Remedy: remedy})
	}
	switch {
	case n.CPU.CPUs == 0:
		leaveOut("the processors could not be read", "check /sys/devices/system/cpu")
	case n.CPU.Uneven:
		leaveOut("the cores are uneven (hybrid, or partly offline)", "compare the node line with `slurmd -C`")
	case d.Listed && !fits:
		g := n.Slurm.Geometry
		leaveOut(fmt.Sprintf("Slurm has this node as %s of %s", wording.Count(d.Geometry.Sockets, "socket"), wording.Count(d.Geometry.CoresPerSocket, "core")),
			fmt.Sprintf("declare Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d", g.Sockets, g.CoresPerSocket, g.ThreadsPerCore))
	case n.SlurmRelease.ChecksRealSockets() && !d.ConfigOverrides && n.Slurm.Geometry.CoresPerSocket%max(found.CoresPerSocket, 1) != 0:
		leaveOut(fmt.Sprintf("Slurm %s would hold it against the node's real sockets, which are not the declared ones", n.SlurmRelease),
			fmt.Sprintf("declare Sockets=%d CoresPerSocket=%d, or set numa_node_as_socket or l3cache_as_socket in SlurmdParameters", found.Sockets, found.CoresPerSocket))
	default:
		var homeless []string
		for i := range n.GPUs {
			g := &n.GPUs[i]
			g.Cores = n.Slurm.Geometry.SocketOf(g.LocalCores)
			if g.Cores == "" {
				homeless = append(homeless, g.PCI)
			}
		}
		if len(homeless) > 0 {
			leaveOut("no single socket is local to "+wording.List(slices.Compact(homeless)),
				"jobs run, but on any socket; set cores = no to accept that")
		}
	}
}
