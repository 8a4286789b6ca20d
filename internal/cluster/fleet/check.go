package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// Mistakes returns what is wrong with the files for the nodes that answered.
func (s *Site) Mistakes(ctx context.Context, cluster *merge.Cluster) ([]merge.Finding, error) {
	folder, _, err := s.mistakes(ctx, cluster)
	return folder.Findings(), err
}

func (s *Site) mistakes(ctx context.Context, cluster *merge.Cluster) (folder Folder, types Types, err error) {
	err = s.Judge(ctx, cluster.Members(), func(v Verdict) {
		types.AddNode(v.Node)
		if IsUndeclared(v) {
			v.Findings = []gres.Finding{undeclared(v.Node)} // Any other finding would be a consequence of this one.
		}
		v.Findings = append(lacksGPUs(v), v.Findings...)
		folder.addVerdict(s, v)
	})
	return folder, types, err
}

// Check returns the nodes' Mistakes, the site-wide ones, and a note on what could not be checked.
// With requireAnswers, a silent node that is declared with GPUs is an error.
func (s *Site) Check(ctx context.Context, cluster *merge.Cluster, requireAnswers bool) ([]merge.Finding, error) {
	folder, types, err := s.mistakes(ctx, cluster)
	withGPUs, without := cluster.Silent(s.Declared)
	if len(withGPUs) > 0 {
		severity := gres.Warning
		if requireAnswers {
			severity = gres.Error
		}
		folder.Add(gres.Finding{Severity: severity, Code: codes.Unchecked,
			Message: "unchecked: declared with GPUs, but did not answer", Remedy: "ask these nodes again"}, withGPUs...)
	}
	if len(without) > 0 {
		folder.Add(gres.Finding{Severity: gres.Info, Code: codes.Unchecked,
			Message: "unchecked: declared without GPUs, and did not answer"}, without...)
	}
	if s.Gres.IncludesFragment() {
		folder.Add(gres.Finding{Severity: gres.Info, Code: codes.Unchecked, Position: gres.Position{File: s.GresPath},
			Message: "unchecked: whether every host has " + s.Fragment + ", and runs the hook with this machine's settings",
			Remedy:  "run `gresgen doctor` on the nodes"})
	}
	for _, f := range s.CheckTRES(types, withGPUs) {
		folder.Add(f)
	}
	return folder.Findings(), err
}

// IsUndeclared reports whether slurm.conf needs a line for the nodes, and has none.
func IsUndeclared(v Verdict) bool { return Has(v.Findings, codes.NodeUndeclared) }

// undeclared is only a warning without GPUs, since pdsh often reaches the login nodes too.
func undeclared(n *gres.Node) gres.Finding {
	f := gres.Finding{Severity: gres.Error, Code: codes.NodeUndeclared, Position: n.Declared.Position, Effect: gres.SlurmdDies,
		Message: "no line declares the node, so its slurmd cannot start", Remedy: "add its line from `gresgen merge --format node`"}
	if len(n.All()) == 0 {
		f.Severity, f.Effect = gres.Warning, ""
		f.Message, f.Remedy = "no line declares the node, which has no GPU", "if it is to run jobs, "+f.Remedy
	}
	return f
}

// lacksGPUs reports a node with fewer GPUs than declared. The count check misses that if gres.conf still lists them all.
func lacksGPUs(v Verdict) []gres.Finding {
	d := cmp.Or(v.Node.Declared, &gres.Declared{})
	declared := gres.Total(d.Gres, "gpu")
	working := slices.DeleteFunc(v.Node.All(), func(g gres.GPU) bool { return g.Omitted.Failed() })
	if declared <= len(working) || Has(v.Findings, codes.Count) {
		return nil
	}
	return []gres.Finding{{Severity: gres.Error, Code: codes.Count, Position: d.Position, Remedy: "run `gresgen doctor` on the node",
		Message: fmt.Sprintf("the node has %s, and Gres= declares %d", wording.Count(len(working), "working GPU"), declared)}}
}

// Has reports whether any finding has a code.
func Has(findings []gres.Finding, code string) bool {
	return slices.ContainsFunc(findings, func(f gres.Finding) bool { return f.Code == code })
}
