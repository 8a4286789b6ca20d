package merge

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/wording"
)

// outcome is a member, a node's health, or else a problem.
type outcome struct {
	member  *Member
	health  *health
	problem gres.Finding
}

var nameInRecord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(?:"(?:name|node)": ?"|^node )([A-Za-z0-9_.-]+)["\n]`)
})

func badRecord(rec answers.Record, code, what string) outcome {
	whose := cmp.Or(rec.Label, "a node")
	if m := nameInRecord().FindSubmatch(rec.Data[:min(len(rec.Data), 200)]); m != nil {
		whose = string(m[1])
	}
	return outcome{problem: gres.Finding{Severity: gres.Error, Code: code, Position: rec.At,
		Message: wording.Printable("the record of " + whose + " " + what), Remedy: "ask that node again"}}
}

func (c *Cluster) decode(ctx context.Context, rec answers.Record) outcome {
	if rec.Defect != "" {
		return badRecord(rec, codes.RecordCutOff, string(rec.Defect))
	}
	if rec.Kind == answers.Health {
		h, err := decodeHealth(rec)
		if err != nil {
			return badRecord(rec, codes.RecordBad, "is unusable: "+err.Error())
		}
		h.Node = cmp.Or(c.Names[h.Node], h.Node)
		return outcome{health: h}
	}
	n, deviceFiles, release, err := c.node(ctx, rec)
	if err != nil {
		return badRecord(rec, codes.RecordBad, "is unusable: "+err.Error())
	}
	n.Name = cmp.Or(c.Names[n.Name], n.Name)
	// Name and release are copied, since those of a snapshot would keep all its text alive.
	m := &Member{Name: strings.Clone(n.Name), at: rec.At, MemoryMiB: n.MemoryMiB, RealMemory: n.Slurm.RealMemory,
		Release: gres.Release(strings.Clone(string(release)))}
	switch p := c.Options.Policy; {
	case c.Declared[n.Name] != nil:
		p.Features = slices.Concat(n.Slurm.Features, p.Features)
		n.Follow(c.Declared[n.Name], p)
	case c.Declared == nil && rec.Kind != answers.NodeSnapshot && (p.SlurmRelease != "" || n.SlurmRelease == ""):
		refitLinks(n, p)
	}
	for _, f := range n.Findings {
		if f.File != "" {
			m.mistakes = append(m.mistakes, f)
		}
	}
	var ids strings.Builder
	for _, g := range n.GPUs {
		ids.WriteString(g.UniqueID)
	}
	m.identity, m.Profile = hash(ids.String()), c.profileOf(n, deviceFiles)
	return outcome{member: m}
}

// node returns a record's node, for a snapshot the device files that it has seen, and Slurm's release before any setting overrides it.
func (c *Cluster) node(ctx context.Context, rec answers.Record) (n *gres.Node, deviceFiles []string, release gres.Release, err error) {
	if rec.Kind != answers.NodeSnapshot {
		n, err = gres.Decode(rec.Data)
		if err != nil {
			return nil, nil, "", err
		}
		return n, nil, n.SlurmRelease, nil
	}
	s, err := snapshot.Parse("its line", string(rec.Data))
	if err != nil {
		return nil, nil, "", err
	}
	view, err := inspect.Replay(s, c.Options).Look(ctx, inspect.Request{})
	return view.Node, s.DeviceFiles(), s.Slurm.Release, err
}

// refitLinks decides anew whether a node's record gets Links, for a Slurm release that the node did not know of.
// Everything else stays as the node's own settings made it.
func refitLinks(n *gres.Node, p gres.Policy) {
	isAboutLinks := func(f gres.Finding) bool { return f.Code == codes.LinksOmitted || f.Code == codes.ReleaseUnknown }
	if n.Slurm.OmitLinks && !slices.ContainsFunc(n.Findings, isAboutLinks) {
		return
	}
	trial := *n
	trial.GPUs = slices.Clone(n.GPUs)
	trial.Follow(n.Declared, p)
	n.SlurmRelease, n.Slurm.OmitLinks = trial.SlurmRelease, trial.Slurm.OmitLinks
	n.Findings = slices.Concat(slices.DeleteFunc(n.Findings, isAboutLinks),
		slices.DeleteFunc(trial.Findings, func(f gres.Finding) bool { return !isAboutLinks(f) }))
}
