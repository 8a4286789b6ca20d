package gres

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/codes"
)

// LinksMislead reports whether a Slurm that sorts Links backwards places jobs worse with them than without.
//
// Without Links, free GPUs go out in order. That is best where a GPU is wired most strongly to its neighbour.
// Where none is, the order is no better than backwards Links, and --gpus jobs still gain from them.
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
	// Links go by position, which Slurm changes when it regroups; and it drops GPUs whose Links differ from its AutoDetect's.
	n.Slurm.OmitLinks = p.OmitLinks || d.AutoDetect != "" || !n.keepsOrder(d) || !n.keepsOrder(&Declared{Gres: n.Slurm.Gres})
	hasLinks := slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Links != nil })
	if n.Slurm.OmitLinks || p.ForceLinks || !hasLinks || len(n.GPUs) <= 2 {
		return
	}
	leaveOut := func(why string) {
		n.Slurm.OmitLinks = true
		n.Report(Finding{Severity: Info, Code: codes.LinksOmitted,
			Message: fmt.Sprintf("Links is left out, because Slurm %s sorts by it backwards for all requests but --gpus; %s", n.SlurmRelease, why)})
	}
	switch backwards := n.SlurmRelease.SortsLinksBackwards(); {
	case backwards && n.LinksMislead():
		leaveOut("without it, wired neighbours go out together")
	case backwards && n.linkedAlike():
		leaveOut("these GPUs are all linked alike, so it could not help")
	case n.SlurmRelease == "" && n.LinksMislead():
		n.Report(Finding{Severity: Warning, Code: codes.ReleaseUnknown,
			Message: "Slurm's release is unknown, so Links is written; 24.05 and later would apply it backwards",
			Remedy:  "set slurm_release, or give --slurm-release"})
	}
}
