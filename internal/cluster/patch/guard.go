package patch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// guard refuses a draft that changes more than its plans ask for. Unusual syntax can make an edit go wrong.
func (d *draft) guard(after *reading) error {
	if at, differs := firstDifference(d.before.settings, after.settings); differs {
		return sideEffect(at, "this line")
	}
	for _, name := range slices.Sorted(maps.Keys(d.before.nodes)) {
		was, is := d.before.nodes[name], after.nodes[name]
		if is.declaringLine == nil {
			return sideEffect(was.Position, "whether "+name+" is declared")
		}
		for _, key := range slices.Concat(was.Keys(), is.Keys()) {
			if was.value(key) != is.value(key) && (d.plans[name] == nil || !isEditable(key)) {
				return sideEffect(was.Position, key+" for "+name)
			}
		}
	}
	return d.guardGresConf(after)
}

func sideEffect(at gres.Position, what string) error {
	return fmt.Errorf("%s: no patch is printed, because it would also change %s; simplify that line, or edit the files by hand", at, what)
}

func isEditable(name string) bool {
	return slices.ContainsFunc(nodeKeys[:], func(k key) bool { return slices.Contains(k.lower(), name) })
}

// firstDifference compares two lists of settings, apart from GresTypes.
func firstDifference(before, after []conftext.Line) (at gres.Position, differs bool) {
	type word struct {
		at   gres.Position
		text string
	}
	wordsOf := func(lines []conftext.Line) (words []word) {
		for _, l := range lines {
			for _, p := range l.Pairs {
				if p.Key != "grestypes" {
					words = append(words, word{l.Position, p.Key + "=" + p.Value})
				}
			}
			if l.Junk != "" {
				words = append(words, word{l.Position, l.Junk})
			}
		}
		return words
	}
	was, is := wordsOf(before), wordsOf(after)
	for i, w := range was {
		if i == len(is) || is[i].text != w.text {
			return w.at, true
		}
	}
	if len(is) > len(was) {
		return is[len(was)].at, true
	}
	return gres.Position{}, false
}

// guardGresConf demands that each node keeps its lines in their order, except for the GPU lines of those that are handed over.
func (d *draft) guardGresConf(after *reading) error {
	type situation struct {
		before, after string
		handedOver    bool
	}
	seen := map[situation]bool{}
	for _, name := range slices.Concat(d.untouched(), slices.Sorted(maps.Keys(d.plans))) {
		was, _ := d.site.Gres.Own(name)
		is, _ := after.site.Gres.Own(name)
		key := situation{strings.Join(was, "\n"), strings.Join(is, "\n"), d.isHandedOver(name)}
		if seen[key] {
			continue
		}
		seen[key] = true
		before, err1 := d.site.Gres.For(name, "")
		patched, err2 := after.site.Gres.For(name, "")
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		// A node without GPUs needs no GPU line either.
		if key.handedOver || d.plans[name] != nil && !slices.ContainsFunc(patched.Records, isGPU) {
			before.Records = slices.DeleteFunc(before.Records, isGPU)
		}
		if !slices.Equal(linesByName(before), linesByName(patched)) {
			return fmt.Errorf("%s: no patch is printed, because it would change the lines of %s or their order; "+
				"move the GPU lines that have no NodeName to the top, where Slurm counts them", d.site.GresPath, name)
		}
	}
	return nil
}

// linesByName sorts only by the name of the GRES, since the order within one name gives the devices their numbers.
func linesByName(conf *slurmconf.GresConf) []string {
	slices.SortStableFunc(conf.Records, func(a, b slurmconf.Record) int { return cmp.Compare(a.Name, b.Name) })
	lines := make([]string, len(conf.Records))
	for i, r := range conf.Records {
		lines[i] = r.String()
	}
	return lines
}
