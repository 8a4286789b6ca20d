package check

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/slurmconf"
)

// Judge chooses a fragment by predicting how Slurm would react to it, together with the site's own files.
type Judge struct {
	View    inspect.View
	Policy  gres.Policy
	Devices Devices
	// Path is where the fragment goes.
	Path string
	// GresConf is the site's file; "" is the one beside slurm.conf.
	GresConf string
	// Read, if set, returns gres.conf with a fragment included, instead of the files on disk being read.
	Read func(fragment string) *slurmconf.GresConf
}

// Candidate is a possible fragment, and the harm that it would do.
type Candidate struct {
	Node     *gres.Node
	Fragment string
	// Notes say how and why it differs from the node's full fragment.
	Notes []gres.Finding
	// Harms are the findings that mean a dead slurmd, an invalid node, or GPUs dropped by AutoDetect.
	Harms []gres.Finding

	conf *slurmconf.GresConf
}

// Kills reports whether slurmd would die.
func (c Candidate) Kills() bool { return c.count(gres.SlurmdDies) > 0 }

func (c Candidate) count(effect gres.Effect) int {
	count := 0
	for _, f := range c.Harms {
		if f.Effect == effect {
			count++
		}
	}
	return count
}

// Better reports whether c does less harm than other. A live slurmd comes first, and then a valid node.
func (c Candidate) Better(other Candidate) bool {
	harm := func(c Candidate) []int {
		return []int{c.count(gres.SlurmdDies), c.count(gres.NodeInvalid), len(c.Harms)}
	}
	return slices.Compare(harm(c), harm(other)) < 0
}

func (c Candidate) withNote(severity gres.Severity, code, message, remedy string) Candidate {
	c.Notes = append(slices.Clip(c.Notes), gres.Finding{Severity: severity, Code: code, Message: message, Remedy: remedy})
	return c
}

// Try finds the harm that one fragment would do. Files that cannot be read count as harmless.
func (j Judge) Try(ctx context.Context, n *gres.Node, fragment string) Candidate {
	c := Candidate{Node: n, Fragment: fragment, conf: j.read(fragment)}
	view := j.View
	view.Node = n
	findings, _ := Files(ctx, j.Devices, view, c.conf)
	for _, f := range findings {
		if f.Effect != "" || f.Code == codes.AutoDetect && f.Severity == gres.Error {
			c.Harms = append(c.Harms, f)
		}
	}
	return c
}

// read returns what slurmd will read. A gres.conf that lacks the Include is read as if it had it,
// because `scontrol reconfigure` would pick up a new Include without running the hook.
func (j Judge) read(fragment string) *slurmconf.GresConf {
	if j.Read != nil {
		return j.Read(fragment)
	}
	substitutes := map[string]string{slurmconf.FragmentPath: ""}
	substitutes[j.Path] = fragment
	conf, err := GresConf(j.View, j.GresConf, substitutes)
	if err == nil && conf.Includes(j.Path) {
		return conf
	}
	joined := "Include " + j.Path + "\n"
	main := filepath.Join(filepath.Dir(j.Path), "with the fragment")
	if path := j.sitesFile(); err == nil && exists(path) {
		joined, main = "Include "+path+"\n"+joined, filepath.Join(filepath.Dir(path), "with the fragment")
	}
	substitutes[main] = joined
	conf, _ = slurmconf.ReadGresConf(main, j.View.Node.Name, substitutes) // Both parts have just been read, or are in memory.
	return cmp.Or(conf, &slurmconf.GresConf{})
}

func (j Judge) sitesFile() string {
	path := j.GresConf
	if path == "" && j.View.Site.Config != nil {
		path = j.View.Site.Config.Beside("gres.conf")
	}
	absolute, _ := filepath.Abs(path) // If the working folder is gone, a relative path names no file anyway.
	return absolute
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// variant is a way to write the node's fragment.
type variant struct {
	policy   gres.Policy
	noShards bool
}

// reductions are the changes to a fragment that cannot put a job on the wrong GPU, in the order in which they are tried.
var reductions = []struct {
	what  string
	apply func(*variant)
}{
	// Without a shard line, slurmd distributes the declared shards by itself.
	{"leaves out its shard line", func(v *variant) { v.noShards = true }},
	{"turns AutoDetect off with a NodeName line", func(v *variant) { v.policy.AutoDetectOff = gres.ScopeNode }},
	{"has no AutoDetect line", func(v *variant) { v.policy.AutoDetectOff = gres.ScopeNone }},
	{"leaves out Links", func(v *variant) { v.policy.OmitLinks = true }},
	{"leaves out Cores", func(v *variant) { v.policy.OmitCores = true }},
}

// render returns the node and its fragment in a variant.
func (j Judge) render(v variant) (*gres.Node, string) {
	n := *j.View.Node
	n.GPUs = slices.Clone(n.GPUs)
	n.Follow(n.Declared, v.policy)
	written := n
	if v.noShards {
		written.Slurm.Gres = slices.DeleteFunc(slices.Clone(n.Slurm.Gres), func(r gres.Resource) bool { return r.Name == "shard" })
	}
	return &n, slurmconf.Fragment(&written)
}

func (j Judge) tryVariant(ctx context.Context, v variant) Candidate {
	n, fragment := j.render(v)
	return j.Try(ctx, n, fragment)
}

// Best returns the fullest fragment that does the least harm.
func (j Judge) Best(ctx context.Context) Candidate {
	current := variant{policy: j.Policy}
	if j.View.Site.Unknown {
		current.policy.OmitCores, current.policy.OmitLinks, current.noShards = true, true, true
	}
	best := j.tryVariant(ctx, current)
	if own := j.sitesGPULines(best.conf); len(own) > 0 {
		return j.rescue(ctx, j.standAside(ctx, own))
	}
	if j.View.Site.Unknown && len(best.Node.GPUs) > 0 {
		best = best.withNote(gres.Warning, codes.FragmentReduced,
			"the fragment leaves out Cores, Links and shards, because the node's line in slurm.conf is unknown",
			"restart slurmd once Slurm answers")
	}
	for _, r := range reductions {
		if len(best.Harms) == 0 || len(best.Node.GPUs) == 0 {
			break
		}
		next := current
		r.apply(&next)
		if c := j.tryVariant(ctx, next); c.Better(best) {
			c.Notes = best.Notes
			avoided := avoidedHarm(best, c)
			message := "the fragment " + r.what + ", to avoid this: " + avoided.Summary()
			current, best = next, c.withNote(gres.Warning, codes.FragmentReduced, message, avoided.Remedy)
		}
	}
	return j.rescue(ctx, best)
}

// avoidedHarm returns the first harm of worse that better does not do.
func avoidedHarm(worse, better Candidate) gres.Finding {
	i := slices.IndexFunc(worse.Harms, func(f gres.Finding) bool { return !slices.Contains(better.Harms, f) })
	return worse.Harms[max(i, 0)]
}

// WithoutGPUs returns the least harmful fragment that lists no GPU, for when detection has failed. why goes into a comment.
func (j Judge) WithoutGPUs(ctx context.Context, n *gres.Node, why string) Candidate {
	c := j.Try(ctx, n, slurmconf.FragmentHeader+slurmconf.Comment("No GPUs, because "+why))
	if mode, _ := c.conf.AutoDetect(); mode != "" { // Slurm's AutoDetect may find the GPUs that gresgen could not.
		return c
	}
	return j.rescue(ctx, c)
}

// rescue replaces a candidate that would kill slurmd, if any other would not.
func (j Judge) rescue(ctx context.Context, c Candidate) Candidate {
	if !c.Kills() {
		return c
	}
	cause := c.Harms[0]
	empty := slurmconf.FragmentHeader + slurmconf.Comment("No GPUs, because with them: "+cause.Summary())
	for _, fragment := range []string{empty, j.placeholder(c)} {
		if other := j.Try(ctx, c.Node, fragment); fragment != "" && !other.Kills() {
			message := "the fragment has no GPUs, to keep slurmd alive; otherwise: " + cause.Summary()
			return other.withNote(gres.Error, codes.FragmentReduced, message, cause.Remedy)
		}
	}
	return c
}

// placeholder returns a fragment with one dummy GPU, since slurmd dies if shards or mps have no GPU at all.
// Its Links name one GPU more than there is, so that the node is invalid and gets no job, even if only one GPU is declared.
// Without Cores, older releases would not read the Links.
func (j Judge) placeholder(c Candidate) string {
	mode, _ := c.conf.AutoDetect()
	known := slices.ContainsFunc(vendors.All, func(v vendors.Vendor) bool { return slices.Contains(v.AutoDetect, mode) })
	declared := j.View.Site.Declared
	if declared == nil || mode != "" && !known {
		return ""
	}
	line := slurmconf.Record{Name: "gpu", Files: []string{"/dev/full"}, Cores: "0", Links: "-1,0"}
	if types := declared.GPUTypes(); len(types) > 0 && gres.IsWord(types[0]) {
		line.Type = types[0]
	}
	comments := strings.SplitAfter(c.Fragment, "\n")
	comments = slices.DeleteFunc(comments, func(line string) bool { return !strings.HasPrefix(line, "#") })
	why := slurmconf.Comment("This is a placeholder, not a GPU. slurmd dies if shards or mps have no GPU at all; the node stays invalid")
	return strings.Join(comments, "") + why + line.String() + "\n"
}
