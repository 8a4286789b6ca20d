package gres

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/codes"
)

// LinksMislead reports whether a Slurm that sorts Links backwards places jobs worse with Links than without.
//
// Without Links, Slurm allocates free GPUs in index order, which is best if a GPU has the most links to its neighbour.
// If no GPU does, index order is no better than backwards Links, and --gpus jobs still benefit from Links.
func (n *Node) LinksMislead() bool {
	if n.linkedAlike() {
		return false
	}
	for i := 0; i+1 < len(n.GPUs); i += 2 {
		links := n.GPUs[i].Links
		if len(links) > i+1 && links[i+1] > 0 && links[i+1] == slices.Max(links) {
			return true
		}
	}
	return false
}

// linkedAlike reports whether every pair of GPUs has the same number of links, which may be none.
func (n *Node) linkedAlike() bool {
	counts := map[int]bool{}
	for i, g := range n.GPUs {
		for j, count := range g.Links {
			if j != i {
				counts[count] = true
			}
		}
	}
	return len(counts) <= 1
}

func (n *Node) assignLinks(d *Declared, p Policy) {
	// Links refer to GPUs by position, which changes when Slurm regroups them by type.
	// Slurm also drops GPUs whose Links differ from what its AutoDetect finds.
	n.Slurm.OmitLinks = p.OmitLinks || d.AutoDetect != "" || !n.keepsOrder(d) || !n.keepsOrder(&Declared{Gres: n.Slurm.Gres})
	hasLinks := slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Links != nil })
	if n.Slurm.OmitLinks || p.ForceLinks || !hasLinks || len(n.GPUs) <= 2 {
		return
	}
	leaveOut := func(why string) {
		n.Slurm.OmitLinks = true
		n.Report(Finding{Severity: Info, Code: codes.LinksOmitted,
			Message: fmt.Sprintf("Links is left out, because Slurm %s sorts by it backwards for all requests but --gpus; %s",
				n.SlurmRelease, why)})
	}
	switch backwards := n.SlurmRelease.SortsLinksBackwards(); {
	case backwards && n.LinksMislead():
		leaveOut("without it, a job gets neighbouring GPUs, which are linked")
	case backwards && n.linkedAlike():
		leaveOut("all pairs of these GPUs have the same number of links, so it would not help")
	case n.SlurmRelease == "" && n.LinksMislead():
		n.Report(Finding{Severity: Warning, Code: codes.ReleaseUnknown,
			Message: "Slurm's release is unknown, so Links is written; 24.05 and later would apply it backwards",
			Remedy:  "set slurm_release, or give --slurm-release"})
	}
}
