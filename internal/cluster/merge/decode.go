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
	"github.com/gresgen/gresgen/slurmconf"
)

// outcome is a member, or else a problem.
type outcome struct {
	member  *Member
	problem gres.Finding
}

var nameInRecord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(?:"name": ?"|^node )([A-Za-z0-9_.-]+)["\n]`)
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
	n, deviceFiles, err := c.node(ctx, rec)
	if err != nil {
		return badRecord(rec, codes.RecordBad, "is unusable: "+err.Error())
	}
	n.Name = cmp.Or(c.Names[n.Name], n.Name)
	m := &Member{Name: strings.Clone(n.Name), at: rec.At, MemoryMiB: n.MemoryMiB, RealMemory: n.Slurm.RealMemory} // A snapshot's name would keep all its text alive.
	if c.Declared != nil {
		m.objections = c.follow(n)
	} else {
		if p := c.Options.Policy; !rec.IsSnapshot && (p.SlurmRelease != "" || n.SlurmRelease == "") {
			refitLinks(n, p)
		}
		m.objections = slices.DeleteFunc(slices.Clone(n.Findings), func(f gres.Finding) bool { return f.File == "" })
	}
	var ids strings.Builder
	for _, g := range n.GPUs {
		ids.WriteString(g.UniqueID)
	}
	m.identity, m.Profile = hash(ids.String()), c.profileOf(n, deviceFiles)
	return outcome{member: m}
}

// node returns a record's node, and for a snapshot the device files that it has seen.
func (c *Cluster) node(ctx context.Context, rec answers.Record) (n *gres.Node, deviceFiles []string, err error) {
	if !rec.IsSnapshot {
		n, err = gres.Decode(rec.Data)
		return n, nil, err
	}
	s, err := snapshot.Parse("its line", string(rec.Data))
	if err != nil {
		return nil, nil, err
	}
	view, err := inspect.Replay(s, c.Options).Look(ctx, inspect.Request{})
	return view.Node, s.DeviceFiles(), err
}

// follow fits a node to the given slurm.conf, as its hook would, and returns what is still wrong.
func (c *Cluster) follow(n *gres.Node) []gres.Finding {
	declared := c.Declared[n.Name]
	if declared == nil {
		return []gres.Finding{{Severity: gres.Error, Code: codes.NodeUndeclared, Message: "answered, but slurm.conf does not declare it", Remedy: "add its line from `gresgen merge --format node`"}}
	}
	policy := c.Options.Policy
	policy.Features = slices.Concat(n.Slurm.Features, policy.Features)
	n.Follow(declared, policy)
	findings := slurmconf.CheckDeclared(n)
	for i := range findings { // Without the name, equal findings fold.
		findings[i].Remedy = strings.Replace(findings[i].Remedy, "NodeName="+n.Name+" ", "", 1)
	}
	return findings
}

// refitLinks decides anew whether a node's record gets Links, for a release that the node did not go by.
// All else stays as the node has made it, under its own settings.
func refitLinks(n *gres.Node, p gres.Policy) {
	isAboutLinks := func(f gres.Finding) bool { return f.Code == codes.LinksOmitted || f.Code == codes.ReleaseUnknown }
	if n.Slurm.OmitLinks && !slices.ContainsFunc(n.Findings, isAboutLinks) {
		return
	}
	trial := *n
	trial.GPUs = slices.Clone(n.GPUs)
	trial.Follow(n.Declared, p)
	n.SlurmRelease, n.Slurm.OmitLinks = trial.SlurmRelease, trial.Slurm.OmitLinks
	n.Findings = slices.Concat(slices.DeleteFunc(n.Findings, isAboutLinks), slices.DeleteFunc(trial.Findings, func(f gres.Finding) bool { return !isAboutLinks(f) }))
}
