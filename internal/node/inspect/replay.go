package inspect

import (
	"context"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Known is a [SiteSource] with a fixed answer.
type Known site.Site

// Learn implements [SiteSource].
func (k Known) Learn(context.Context, site.Query) (site.Site, error) { return site.Site(k), nil }

// ControllerRelease implements [SiteSource].
func (Known) ControllerRelease(context.Context) gres.Release { return "" }

func recorded(s *snapshot.Snapshot) Known {
	return Known{Name: s.Name, Release: s.Slurm.Release, Declared: s.Slurm.Declared, Findings: s.Slurm.Findings}
}

// Replay returns an inspector of a snapshot, which consults no Slurm.
func Replay(s *snapshot.Snapshot, o detect.Options) Inspector {
	return Inspector{Machine: s.Machine(), Options: o, Slurm: recorded(s)}
}

// ReplayAgainst is Replay, with the declaration taken from the files of this machine's Slurm.
func ReplayAgainst(s *snapshot.Snapshot, o detect.Options, slurm site.Source) Inspector {
	slurm.Name = s.Name
	return Inspector{Machine: s.Machine(), Options: o, Slurm: filesOf{recorded(s), slurm}}
}

type filesOf struct {
	Known
	slurm site.Source
}

func (f filesOf) Learn(ctx context.Context, _ site.Query) (site.Site, error) {
	learned, err := f.slurm.Learn(ctx, site.Query{FilesOnly: true})
	learned.Release = f.Release
	return learned, err
}
