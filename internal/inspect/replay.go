package inspect

import (
	"context"

	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/snapshot"
)

// Known is a Slurm whose answer is known already.
type Known site.Site

// Learn implements [Slurm].
func (k Known) Learn(context.Context, site.Inquiry) (site.Site, error) { return site.Site(k), nil }

// Replay returns an inspector of a snapshot, which consults no Slurm.
func Replay(s *snapshot.Snapshot, o detect.Options) Inspector {
	return Inspector{s.Machine(), o, Known{Name: s.Name, Declared: s.Slurm.Declared, Findings: s.Slurm.Findings}}
}

// ReplayAgainst is Replay, with the declaration taken from the files of this machine's Slurm.
func ReplayAgainst(s *snapshot.Snapshot, o detect.Options, slurm site.Slurm) Inspector {
	slurm.Name = s.Name
	return Inspector{s.Machine(), o, filesOf{slurm}}
}

type filesOf struct{ slurm site.Slurm }

func (f filesOf) Learn(ctx context.Context, _ site.Inquiry) (site.Site, error) {
	return f.slurm.Learn(ctx, site.FilesOnly)
}
