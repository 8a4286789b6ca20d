package gres

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

// geometryWith returns the geometry that slurmd reports when each NUMA node ("numa") or L3 cache ("l3") counts as a socket.
func (c CPU) geometryWith(unit string) Geometry {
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
// A whole socket is the only value of Cores that every Slurm release accepts and that still restricts placement.
func (g Geometry) SocketOf(cores string) string {
	lowest, highest, isValid := ranges.Bounds(cores)
	if !isValid || g.CoresPerSocket <= 0 {
		return ""
	}
	socket := lowest / g.CoresPerSocket
	if socket >= g.Sockets || highest/g.CoresPerSocket != socket {
		return ""
	}
	return ranges.Span(socket*g.CoresPerSocket, (socket+1)*g.CoresPerSocket-1)
}

func (n *Node) assignCores(d *Declared, omit bool) {
	for i := range n.GPUs {
		n.GPUs[i].Cores = ""
	}
	found := n.Slurm.Geometry
	// With CPUs= alone, Slurm treats each CPU as a socket.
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
		sockets, cores := wording.Count(d.Geometry.Sockets, "socket"), wording.Count(d.Geometry.CoresPerSocket, "core")
		leaveOut(fmt.Sprintf("Slurm has this node as %s of %s", sockets, cores),
			fmt.Sprintf("declare Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d", g.Sockets, g.CoresPerSocket, g.ThreadsPerCore))
	case n.SlurmRelease.ChecksRealSockets() && !d.ConfigOverrides && n.Slurm.Geometry.CoresPerSocket%max(found.CoresPerSocket, 1) != 0:
		leaveOut(fmt.Sprintf("Slurm %s checks it against the node's real sockets, which differ from the declared ones", n.SlurmRelease),
			fmt.Sprintf("declare Sockets=%d CoresPerSocket=%d, or set numa_node_as_socket or l3cache_as_socket in SlurmdParameters",
				found.Sockets, found.CoresPerSocket))
	default:
		var withoutSocket []string
		for i := range n.GPUs {
			g := &n.GPUs[i]
			g.Cores = n.Slurm.Geometry.SocketOf(g.LocalCores)
			if g.Cores == "" {
				withoutSocket = append(withoutSocket, g.PCI)
			}
		}
		if len(withoutSocket) > 0 {
			leaveOut("no single socket is local to "+wording.List(slices.Compact(withoutSocket)),
				"jobs still run, but on any socket; set cores = no to silence this warning")
		}
	}
}
