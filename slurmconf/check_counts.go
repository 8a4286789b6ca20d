package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// The checks in this file follow what slurmd does after parsing: for each type in Gres= it takes lines
// until the count is reached, drops the rest, and makes up a line without File for any shortfall.

// allotment is the lines that slurmd takes for one item of Gres=.
type allotment struct {
	gres.Resource
	taken []Record
	// found is the number that the lines of this type give in all, which may be more than is taken.
	found int
}

// allotments returns the declared items of a name, those of one type added up, with the lines that each takes.
func (c *checker) allotments(name string, records []Record) []allotment {
	var items []allotment
	for _, r := range c.declared.Gres {
		if r.Name != name || r.Count == 0 {
			continue
		}
		if i := slices.IndexFunc(items, func(s allotment) bool { return s.Type == r.Type }); i >= 0 {
			items[i].Count += r.Count
		} else {
			items = append(items, allotment{Resource: r})
		}
	}
	for _, r := range records {
		i := slices.IndexFunc(items, func(s allotment) bool { return s.Type == "" || strings.EqualFold(s.Type, r.Type) })
		if r.Name != name || i < 0 {
			continue
		}
		s := &items[i]
		if s.found < s.Count {
			s.taken = append(s.taken, r)
		}
		s.found += r.count()
	}
	return items
}

func (s allotment) String() string { return gres.Resources([]gres.Resource{s.Resource}) }

// checkCounts compares Gres= with the lines. It returns the GPUs that Slurm keeps, in its order.
func (c *checker) checkCounts(gpus []Record) (kept []Record) {
	if !c.declared.Listed { // A dynamic node declares what it has.
		c.checkKept(gpus, gpus)
		return gpus
	}
	var names []string
	for _, r := range c.declared.Gres {
		if !slices.Contains(names, r.Name) && c.enabled(r.Name) {
			names = append(names, r.Name)
		}
	}
	for _, name := range names {
		if items := c.allotments(name, nil); len(items) > 1 && slices.ContainsFunc(items, func(s allotment) bool { return s.Type == "" }) {
			c.fail(gres.SlurmdDies, codes.TypeMixed, c.declared.Position, "give all of them a type, or none",
				"Gres= has %s with and without a type", name)
			return nil
		}
	}
	if c.enabled("gpu") {
		kept = c.checkGPUCounts(gpus)
	}
	c.checkKept(gpus, kept)
	for _, name := range names {
		switch {
		case isShared(name):
			c.checkShared(name, kept)
		case name != "gpu":
			c.checkOther(name)
		}
	}
	for _, r := range c.GresConf.Records {
		if isShared(r.Name) && gres.Total(c.declared.Gres, r.Name) == 0 && !c.ownLines {
			c.warn(codes.Shards, r.Position, fmt.Sprintf("add %s:%d to Gres=", r.Name, r.count()),
				"the node's Gres= has no %s, so Slurm ignores this line", r.Name)
		}
	}
	return kept
}

func (c *checker) checkGPUCounts(gpus []Record) (kept []Record) {
	pos, right := c.declared.Position, "write Gres="+c.rightGres()
	if len(c.node.GPUs) == 0 {
		right = "remove the GPUs from Gres="
	}
	if gres.Total(c.declared.Gres, "gpu") == 0 {
		if len(gpus) > 0 {
			c.fail(noEffect, codes.GresMissing, pos, right,
				"the node has no Gres= for its %s, so nobody can request them", wording.Count(len(gpus), "GPU"))
		}
		return nil
	}
	singles := slices.Clone(gpus)
	for i := range singles {
		singles[i].Count = ""
	}
	items := c.allotments("gpu", singles)
	short := slices.ContainsFunc(items, func(s allotment) bool { return s.found < s.Count })
	explained := c.checkTypes(gpus, short, right)
	explained = c.checkFileless(short) || explained
	holder := "gres.conf"
	if c.ownLines {
		holder = "the node"
	}
	for _, s := range items {
		kept = append(kept, s.taken...)
		switch {
		case s.found > s.Count && firstRepeat(gpus) < 0:
			c.fail(noEffect, codes.Count, pos, c.surplusRemedy(right),
				"%s is declared and %s has %d, so Slurm drops the rest", s, holder, s.found)
		case s.found < s.Count && !explained:
			c.fail(gres.NodeInvalid, codes.Count, pos, c.shortRemedy(right),
				`%s is declared and %s has %d ("count reported lower than configured")`, s, holder, s.found)
		}
	}
	return kept
}

// surplusRemedy is for lines that list more GPUs than are declared. Where Gres= has the node's number, the lines are at fault.
func (c *checker) surplusRemedy(right string) string {
	if count := len(c.node.GPUs); gres.Total(c.declared.Gres, "gpu") == count && len(c.GresConf.GPUs(nil)) > count {
		return "list only the GPUs that `gresgen detect --format gres` prints; for the fragment, `gresgen apply` does that, or says why not"
	}
	return right
}

func (c *checker) shortRemedy(right string) string {
	switch {
	case len(c.node.GPUs) < gres.Total(c.declared.Gres, "gpu"):
		return "bring the missing GPUs back (see `gresgen doctor`), or " + right
	case len(c.GresConf.GPUs(nil)) >= len(c.node.GPUs):
		return right
	}
	return "list every GPU as `gresgen detect --format gres` does"
}

// checkTypes reports the lines whose Type is not declared, and whether there are any. short is set if a declared type lacks GPUs.
func (c *checker) checkTypes(gpus []Record, short bool, right string) (found bool) {
	types := c.declared.GPUTypes()
	for _, r := range gpus {
		if len(types) == 0 || slices.Contains(types, r.Type) {
			continue
		}
		found = true
		remedy := right
		if g := c.hardware(r); g != nil && slices.Contains(types, g.Type) {
			remedy = "write Type=" + g.Type
		}
		pos, written, declared := cmp.Or(r.Position, c.declared.Position), cmp.Or(r.Type, "(none)"), gres.Resources(c.declared.Gres)
		// slurmd matches types in any letter case, and the controller does not.
		otherCase := slices.ContainsFunc(types, func(t string) bool { return strings.EqualFold(t, r.Type) })
		oneLine := gpus[0].Position == gpus[len(gpus)-1].Position
		switch {
		case short || otherCase && (!oneLine || c.release.ValidatesEveryLine()):
			c.fail(gres.NodeInvalid, codes.TypeMismatch, pos, remedy, "Type=%s does not exactly match a type in Gres=%s", written, declared)
		case otherCase:
			c.fail(noEffect, codes.TypeMismatch, pos, remedy,
				"Type=%s differs from Gres=%s in letter case; Slurm 23.11 and later refuse that", written, declared)
		default:
			c.fail(noEffect, codes.TypeMismatch, pos, remedy, "Type=%s is not in Gres=%s, so Slurm drops this GPU", written, declared)
		}
	}
	return found
}

// checkFileless reports GPU lines without File, which only AutoDetect can complete, and whether there are any.
func (c *checker) checkFileless(short bool) (found bool) {
	mode, _ := c.GresConf.AutoDetect()
	for _, r := range c.GresConf.Records {
		if r.Name != "gpu" || len(r.Files) > 0 || mode != "" {
			continue
		}
		found = true
		effect := noEffect
		if short && !slices.Contains(flagList(r.Flags), "countonly") {
			effect = gres.NodeInvalid
		}
		c.fail(effect, codes.NoFile, r.Position, c.rightLine(r), "the line has no File=, which leaves Slurm no device to give to jobs")
	}
	return found
}

// firstRepeat returns the index of the first record whose file an earlier one has, or -1.
func firstRepeat(singles []Record) int {
	seen := map[string]bool{}
	for i, r := range singles {
		key := strings.Join(r.Files, ",")
		if seen[key] {
			return i
		}
		seen[key] = true
	}
	return -1
}

// checkKept judges the GPUs' lines. Only those that Slurm keeps can have an effect.
func (c *checker) checkKept(gpus, kept []Record) {
	if c.ownLines {
		return
	}
	plain := slices.DeleteFunc(slices.Clone(kept), func(r Record) bool { return r.Multiple })
	if i := firstRepeat(plain); i >= 0 {
		c.fail(gres.SlurmdDies, codes.FileTwice, plain[i].Position, "list each GPU once", "%s is listed twice", plain[i].Files[0])
	}
	if len(kept) > maxGresFiles {
		c.fail(gres.SlurmdDies, codes.Count, kept[0].Position, c.rightLine(kept[0]),
			"%d GPUs are more than Slurm's %d", len(kept), maxGresFiles)
	}
	isKept := map[gres.Position]bool{}
	for _, r := range kept {
		isKept[r.Position] = true
	}
	for _, r := range c.GresConf.Records {
		if r.Name != "gpu" {
			continue
		}
		effect := noEffect
		if isKept[r.Position] {
			effect = gres.NodeInvalid
		}
		c.checkCores(r, effect)
		c.checkLinksSyntax(r, gpus, kept, isKept[r.Position])
	}
}

// checkShared judges shard or mps, which slurmd deals out over the GPUs that it has kept.
func (c *checker) checkShared(name string, gpus []Record) {
	pos, items := c.declared.Position, c.allotments(name, c.GresConf.Records)
	if len(items) == 0 {
		return
	}
	if len(gpus) == 0 {
		c.fail(gres.SlurmdDies, codes.Shards, pos, "repair the GPUs or correct their lines, or remove "+name+" from Gres=",
			"%s is declared, but Slurm has no GPU to share", name)
		return
	}
	var taken []Record
	fileless := 0
	for _, s := range items {
		taken = append(taken, s.taken...)
		if s.found < s.Count {
			fileless++
		}
	}
	if short := slices.IndexFunc(items, func(s allotment) bool { return s.found < s.Count }); short >= 0 && len(taken)+fileless > 1 {
		s := items[short]
		c.fail(gres.SlurmdDies, codes.Shards, pos, fmt.Sprintf("raise the Count of the %s lines, or declare fewer", name),
			"%s is declared and gres.conf has %d", s, s.found)
		return
	}
	if len(taken) > 1 && len(taken[0].Files) == 0 {
		c.fail(gres.SlurmdDies, codes.Shards, taken[1].Position, "give each of them a File", "%s has several lines without File", name)
		return
	}
	for _, s := range items {
		if s.Type != "" && !slices.Contains(c.declared.GPUTypes(), s.Type) { // A share has the type of its GPU.
			effect := noEffect
			if len(gpus) > 1 && len(c.declared.GPUTypes()) > 0 && c.release.ValidatesEveryLine() {
				effect = gres.NodeInvalid
			}
			c.fail(effect, codes.Shards, pos, "give it the GPUs' type, or none", "%s is declared, but no GPU has that type", s)
		}
	}
	c.checkSharedFiles(items, gpus)
}

// checkSharedFiles finds shares that are lost: on a file that is no GPU's, or in dividing a Count among files.
func (c *checker) checkSharedFiles(items []allotment, gpus []Record) {
	free := map[string]bool{}
	for _, r := range gpus {
		free[strings.Join(r.Files, ",")] = true
	}
	for _, s := range items {
		left := s.Count
		for _, r := range s.taken {
			count := min(r.count(), left)
			left -= count
			if len(r.Files) > 0 && count%len(r.Files) != 0 {
				c.fail(gres.NodeInvalid, codes.Shards, r.Position, "make Count, and the declared number, a multiple of the files",
					"a count of %d for %s does not divide evenly among %d files, and Slurm drops the remainder",
					count, s.Name, len(r.Files))
			}
			for _, file := range r.Files {
				if !free[file] {
					c.fail(gres.NodeInvalid, codes.Shards, r.Position, "name each GPU's file once, as its own line does, or leave File out",
						"the %s line names %s, which is not one of Slurm's GPUs, or is on an earlier line too", s.Name, file)
				}
				free[file] = false
			}
		}
	}
}

// checkOther judges a GRES of the site's own, such as nic.
func (c *checker) checkOther(name string) {
	var singles []Record
	for _, s := range c.allotments(name, c.GresConf.Records) {
		const differ = "%s is declared and gres.conf has %d"
		switch hasFiles := len(s.taken) > 0 && len(s.taken[0].Files) > 0; {
		case hasFiles && s.found < s.Count:
			c.fail(noEffect, codes.Count, c.declared.Position, "list a file for each, or declare fewer",
				differ+", so some jobs get no device", s, s.found)
		case len(s.taken) > 0 && s.found != s.Count:
			c.warn(codes.Count, c.declared.Position, "make the two agree", differ+"; Slurm goes by the declared number", s, s.found)
		}
		for _, r := range s.taken {
			if len(r.Files) > 0 {
				c.checkCores(r, gres.NodeInvalid)
				singles = append(singles, r.singles()...)
			}
		}
	}
	if i := firstRepeat(singles); i >= 0 {
		c.fail(noEffect, codes.FileTwice, singles[i].Position, "list each device once", "%s is listed twice", singles[i].Files[0])
	}
}

// checkRegrouping finds an order of types in Gres= that makes Slurm regroup the node's own lines.
func (c *checker) checkRegrouping(gpus []Record) {
	regrouped := !slices.IsSortedFunc(gpus, func(a, b Record) int { return c.declared.CompareTypes(a.Type, b.Type) })
	if regrouped && !slices.ContainsFunc(gpus, func(r Record) bool { return r.Multiple }) {
		c.warn(codes.Order, c.declared.Position, "write Gres="+c.rightGres(),
			"Slurm regroups the GPUs by the types in Gres=, out of the runtime's order; "+
				"without ConstrainDevices=yes, jobs land on the wrong GPUs")
	}
}
