package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
)

// Setup is a site's configuration for one node.
type Setup struct {
	// Config may be nil; the node's own Declared, if any, is checked either way.
	Config *Config
	// GresConf may be nil, which is checked as an empty file.
	GresConf         *GresConf
	ConstrainDevices bool
	// Exists reports whether the node has a file. If nil, every file is assumed to exist.
	Exists func(path string) bool
	// Resolve returns the file to which a path leads, or "" if that is unknown. If nil, paths are used as written.
	Resolve func(path string) string
}

// newestRelease is the last one whose rules are known. It stands in for an unknown release.
const newestRelease gres.Release = "26.05"

type checker struct {
	Setup
	node     *gres.Node
	declared *gres.Declared
	release  gres.Release
	// ownLines is set when GresConf is the node's own fragment, and not the site's file.
	ownLines bool
	// right holds the correct lines for the node.
	right []Record

	findings []gres.Finding
	// repeats holds, for each kind of mistake, where it was first reported and where else it occurs.
	repeats map[string]*repeat
}

type repeat struct {
	index  int
	places []string
	count  int
}

func newChecker(n *gres.Node, setup Setup) *checker {
	setup.GresConf = cmp.Or(setup.GresConf, &GresConf{})
	return &checker{Setup: setup, node: n, declared: cmp.Or(n.Declared, &gres.Declared{}), release: cmp.Or(n.SlurmRelease, newestRelease),
		right: Records(n), repeats: map[string]*repeat{}}
}

// Check checks a configuration against a node's hardware, by the rules of the node's SlurmRelease, or else of the newest Slurm.
// The node has been through [gres.Node.Follow], so its own records are the correct lines. The most severe finding comes first.
func Check(n *gres.Node, setup Setup) []gres.Finding {
	c := newChecker(n, setup)
	if c.Config != nil {
		c.findings = slices.Clone(c.Config.problems)
		c.checkSettings()
	}
	c.checkNodeLine()
	beforeGresConf := len(c.findings)
	c.checkGresConf()
	if c.Config != nil && c.Config.settings["grestypes"].value == "" { // slurmd then never opens gres.conf.
		dropEffects(c.findings[beforeGresConf:])
	}
	return c.finish()
}

func (c *checker) checkGresConf() {
	c.findings = append(c.findings, c.GresConf.Problems...)
	c.checkLines()
	// A line that could not be parsed is missing from the records, so any finding about their number would be misleading.
	unread := func(f gres.Finding) bool { return isFatal(f) || f.Code == codes.Include }
	if slices.ContainsFunc(c.GresConf.Problems, unread) || !c.checkConsistency() {
		return
	}
	gpus := c.GresConf.GPUs(nil)
	if mode, _ := c.GresConf.AutoDetect(); mode != "" {
		gpus = c.checkAutoDetect(mode, gpus)
	} else {
		c.checkLossOfAutoDetect()
	}
	c.checkDevices(gpus, c.checkCounts(gpus))
}

// CheckDeclared compares the declaration with the node's own fragment.
func CheckDeclared(n *gres.Node) []gres.Finding {
	c := newChecker(n, Setup{GresConf: &GresConf{Records: Records(n)}})
	if !c.declared.Listed {
		return nil
	}
	c.ownLines = true
	c.checkNodeLine()
	gpus := c.right[:len(n.GPUs)]
	c.checkCounts(gpus)
	c.checkRegrouping(gpus)
	return c.finish()
}

func dropEffects(findings []gres.Finding) {
	for i, f := range findings {
		findings[i] = conftext.WithoutEffect(f)
	}
}

// finish adds the other places of each mistake to its message, and drops the effects that cannot be predicted.
func (c *checker) finish() []gres.Finding {
	for _, r := range c.repeats {
		switch f := &c.findings[r.index]; {
		case len(r.places) > 0:
			f.Message += " (also at " + wording.List(r.places) + ")"
		case r.count > 0:
			f.Message += fmt.Sprintf(" (and %d more like it)", r.count)
		}
	}
	// With these mistakes, Slurm reads the files differently than gresgen does.
	misread := func(f gres.Finding) bool {
		return f.Code == codes.LetterCase || f.Code == codes.LineEnds || f.Code == codes.NoConsume
	}
	if slices.ContainsFunc(c.findings, misread) {
		dropEffects(c.findings)
	}
	slices.SortStableFunc(c.findings, func(a, b gres.Finding) int { return cmp.Compare(weight(a), weight(b)) })
	return c.findings
}

// fail reports an error. Those of one code and format are folded into the first.
func (c *checker) fail(effect gres.Effect, code string, pos gres.Position, remedy, format string, args ...any) {
	if !c.isRepeat(code+format+string(effect), pos) {
		c.findings = append(c.findings, conftext.Mistake(effect, code, pos, fmt.Sprintf(format, args...), remedy))
	}
}

// warn is like fail, but reports a warning.
func (c *checker) warn(code string, pos gres.Position, remedy, format string, args ...any) {
	if !c.isRepeat(code+format, pos) {
		c.findings = append(c.findings, gres.Finding{Severity: gres.Warning, Code: code, Position: pos,
			Message: wording.Printable(fmt.Sprintf(format, args...)), Remedy: remedy})
	}
}

func (c *checker) isRepeat(kind string, pos gres.Position) bool {
	r := c.repeats[kind]
	if r == nil {
		c.repeats[kind] = &repeat{index: len(c.findings)}
		return false
	}
	r.count++
	first := c.findings[r.index].Position
	place := pos.String()
	if pos.File == first.File {
		place = "line " + strconv.Itoa(pos.Line)
	}
	if pos != first && (len(r.places) == 0 || r.places[len(r.places)-1] != place) {
		r.places = append(r.places, place)
	}
	return true
}

// rightLine returns a remedy that shows the correct line for the first GPU of r.
func (c *checker) rightLine(r Record) string {
	if r.Name != "gpu" && r.Name != "" {
		return "correct the line"
	}
	if i := slices.IndexFunc(c.node.GPUs, c.resolved(r).Names); i >= 0 {
		return c.GresConf.replacing(r.Position, c.right[i])
	}
	if len(c.node.GPUs) == 0 {
		return "remove the line; `gresgen doctor` says why the node has no GPU"
	}
	var files []string
	for _, g := range c.node.GPUs {
		files = append(files, g.Files[max(len(g.Files)-1, 0):]...)
	}
	return "the GPUs are " + Fold(files) + "; `gresgen detect --format gres` prints their lines"
}

// replacing says how to replace a line without losing its other GPUs or its NodeName.
func (c *GresConf) replacing(at gres.Position, right Record) string {
	remedy := "write " + right.String()
	i := slices.IndexFunc(c.Records, func(r Record) bool { return r.Position == at })
	if i >= 0 && c.Records[i].devices() != 1 {
		remedy = "give each GPU its line from `gresgen detect --format gres`, such as " + right.String()
	}
	if i >= len(c.Records)-c.named && i >= 0 {
		remedy += ", and keep the NodeName in front"
	}
	return remedy
}

// rightGres is the value that Gres= should have. Slices have a type of their own in it, and the site's other GRES stay.
func (c *checker) rightGres() string {
	list := slices.Clone(c.node.Slurm.Gres)
	if slices.ContainsFunc(c.node.GPUs, gres.GPU.SoldAsWhole) && list[0].Type != "" {
		renamed := gres.Node{GPUs: slices.Clone(c.node.GPUs)}
		for i, g := range renamed.GPUs {
			if g.SoldAsWhole() {
				renamed.GPUs[i].Type = ""
			}
		}
		renamed.Follow(nil, gres.Policy{})
		list = slices.Concat(renamed.Slurm.Gres, slices.DeleteFunc(list, func(r gres.Resource) bool { return r.Name == "gpu" }))
	}
	for _, r := range c.declared.Gres {
		if r.Name != "gpu" && r.Name != "shard" {
			list = append(list, r)
		}
	}
	return gres.Resources(list)
}
