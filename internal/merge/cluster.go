package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/snapshot"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

const maxProblems = 10000

// Cluster collects nodes. Equal ones share a profile, so that it needs little memory for each.
type Cluster struct {
	// Options apply to snapshots.
	Options detect.Options
	// Declared, if not nil, is the slurm.conf that each node follows and is checked against.
	Declared map[string]*gres.Declared

	// Problems names each record that could not be used.
	Problems []gres.Finding
	// Records counts them all, good or bad, and Noise the lines that were none.
	Records, Noise int
	// Count is the number of nodes so far; it is safe to read during Read.
	Count atomic.Int64

	members  map[string]*member
	profiles map[string]*profile
}

type member struct {
	name       string
	at         gres.Position
	memoryMiB  int
	realMemory int
	identity   uint64 // a hash of the GPUs' own ids
	// objections are what the node's declaration gets wrong.
	objections []gres.Finding
	*profile
}

// outcome is a member, a problem, or with neither, noise.
type outcome struct {
	member  *member
	problem *gres.Finding
}

// Read adds the nodes of one input. It fails only if reading does, or past a limit.
func (c *Cluster) Read(ctx context.Context, name string, r io.Reader) error {
	if c.members == nil {
		c.members, c.profiles = map[string]*member{}, map[string]*profile{}
	}
	// Records are decoded side by side, and taken in the order of the input.
	queue := make(chan chan outcome, 4*runtime.GOMAXPROCS(0))
	var noise int
	var err error
	go func() {
		defer close(queue)
		noise, err = split(name, r, func(rec record) {
			done := make(chan outcome, 1)
			queue <- done
			go func() { done <- c.decode(ctx, rec) }()
		})
	}()
	for done := range queue {
		switch o := <-done; {
		case o.member != nil:
			c.Records++
			c.add(o.member)
		case o.problem != nil:
			c.Records++
			c.problem(*o.problem)
		default:
			c.Noise++
		}
	}
	c.Noise += noise
	return err
}

func (c *Cluster) problem(f gres.Finding) {
	switch {
	case len(c.Problems) < maxProblems:
		c.Problems = append(c.Problems, f)
	case len(c.Problems) == maxProblems:
		c.Problems = append(c.Problems, gres.Finding{Severity: gres.Error, Code: codes.RecordBad, Message: "more records are bad, and are not named"})
	}
}

var (
	nameInRecord = regexp.MustCompile(`(?m)(?:"name": ?"|^node )([A-Za-z0-9_.-]+)["\n]`)
	seed         = maphash.MakeSeed()
)

func (c *Cluster) decode(ctx context.Context, rec record) outcome {
	bad := func(code, what string) outcome {
		whose := cmp.Or(rec.label, "a node")
		if m := nameInRecord.FindSubmatch(rec.data[:min(len(rec.data), 200)]); m != nil {
			whose = string(m[1])
		}
		return outcome{problem: &gres.Finding{Severity: gres.Error, Code: code, Position: rec.at,
			Message: wording.Printable("the record of " + whose + " " + what), Remedy: "ask that node again"}}
	}
	if rec.cutOff {
		return bad(codes.RecordCutOff, "is cut off")
	}
	n, err := c.node(ctx, rec)
	if errors.Is(err, gres.ErrNotNode) {
		return outcome{}
	} else if err != nil {
		return bad(codes.RecordBad, "is unusable: "+err.Error())
	}
	m := &member{name: n.Name, at: rec.at, memoryMiB: n.MemoryMiB, realMemory: n.Slurm.RealMemory}
	if c.Declared != nil {
		m.objections = c.follow(n)
	} else {
		if p := c.Options.Policy; !rec.isSnapshot && (p.SlurmRelease != "" || n.SlurmRelease == "") {
			refitLinks(n, p)
		}
		m.objections = slices.DeleteFunc(slices.Clone(n.Findings), func(f gres.Finding) bool { return f.File == "" })
	}
	var ids strings.Builder
	for _, g := range n.GPUs {
		ids.WriteString(g.UniqueID)
	}
	m.identity, m.profile = maphash.String(seed, ids.String()), newProfile(n)
	return outcome{member: m}
}

func (c *Cluster) node(ctx context.Context, rec record) (*gres.Node, error) {
	if !rec.isSnapshot {
		return gres.Decode(rec.data)
	}
	s, err := snapshot.Parse("its line", string(rec.data))
	if err != nil {
		return nil, err
	}
	view, err := inspect.Replay(s, c.Options).Look(ctx, inspect.Show)
	return view.Node, err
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

func (c *Cluster) add(m *member) {
	if known := c.profiles[m.key]; known != nil {
		m.profile = known
	}
	first := c.members[m.name]
	switch {
	case first == nil:
		c.members[m.name], c.profiles[m.key] = m, m.profile
		c.Count.Add(1)
	case first.profile != m.profile || first.memoryMiB != m.memoryMiB || first.identity != m.identity:
		c.problem(gres.Finding{Severity: gres.Error, Code: codes.RecordTwice, Position: m.at,
			Message: fmt.Sprintf("a second record of %s differs from the one at %s, which is used", m.name, first.at),
			Remedy:  "remove the older record, or give the machines names of their own"})
	}
}

// sorted returns the members in Slurm's order of names.
func (c *Cluster) sorted() []*member {
	return slices.SortedFunc(maps.Values(c.members), byName)
}

func byName(a, b *member) int { return slurmconf.CompareHosts(a.name, b.name) }

// groupBy keeps the order of members, within the groups and among them.
func groupBy(members []*member, key func(*member) string) [][]*member {
	var groups [][]*member
	place := map[string]int{}
	for _, m := range members {
		k := key(m)
		if _, known := place[k]; !known {
			place[k], groups = len(groups), append(groups, nil)
		}
		groups[place[k]] = append(groups[place[k]], m)
	}
	return groups
}

func fold(members []*member) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.name
	}
	return slurmconf.Fold(names)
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
