package patch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// guardSlurmConf refuses an edit that changes more than was planned. Unusual syntax can make an edit go wrong.
func guardSlurmConf(today, patched *version, plans plans, scripts []string) error {
	if at, differs := firstDifference(today.settings, patched.settings, scripts); differs {
		return sideEffect(at, "this line")
	}
	for _, name := range slices.Sorted(maps.Keys(today.nodes)) {
		was, is := today.nodes[name], patched.nodes[name]
		if is == nil {
			return sideEffect(was.Position, "whether "+name+" is declared")
		}
		_, planned := plans[name]
		for _, key := range slices.Concat(was.Keys(), is.Keys()) {
			if was.value(key) != is.value(key) && (!planned || !isEditable(key)) {
				return sideEffect(was.Position, key+" for "+name)
			}
		}
	}
	return nil
}

func sideEffect(at gres.Position, what string) error {
	return fmt.Errorf("%s: no patch is printed, because it would also change %s; simplify that line, or edit the files by hand", at, what)
}

func isEditable(key string) bool {
	return slices.ContainsFunc(slices.Concat(nodeKeys[:]...), func(name string) bool { return strings.EqualFold(name, key) })
}

// firstDifference compares two lists of settings, apart from GresTypes and the planned ones.
func firstDifference(before, after []conftext.Line, planned []string) (at gres.Position, differs bool) {
	mayDiffer := func(p conftext.Pair) bool {
		return p.Key == "grestypes" || slices.ContainsFunc(planned, func(setting string) bool {
			key, value, _ := strings.Cut(setting, "=")
			return strings.EqualFold(key, p.Key) && (!isScript(key) || p.Value == value || p.Value == "")
		})
	}
	wordsOf := func(lines []conftext.Line) (words []string, places []gres.Position) {
		for _, l := range lines {
			for _, p := range l.Pairs {
				if !mayDiffer(p) {
					words, places = append(words, p.Key+"="+p.Value), append(places, l.Position)
				}
			}
			if l.Junk != "" {
				words, places = append(words, l.Junk), append(places, l.Position)
			}
		}
		return words, places
	}
	was, wasAt := wordsOf(before)
	is, isAt := wordsOf(after)
	for i, word := range was {
		if i == len(is) || is[i] != word {
			return wasAt[i], true
		}
	}
	if len(is) > len(was) {
		return isAt[len(was)], true
	}
	return gres.Position{}, false
}

// guardGresConf demands that each node keeps its lines in their order, except for the GPU lines of those that are handed over.
func guardGresConf(today, patched *version, plans plans, others []string) error {
	seen := map[[3]string]bool{} // Nodes with equal lines need to be checked only once.
	for _, name := range slices.Concat(others, slices.Sorted(maps.Keys(plans))) {
		p, planned := plans[name]
		was, _ := today.Gres.Own(name)
		is, _ := patched.Gres.Own(name)
		key := [3]string{strings.Join(was, "\n"), strings.Join(is, "\n"), strconv.FormatBool(p.handOver)}
		if seen[key] {
			continue
		}
		seen[key] = true
		before, err1 := today.Gres.For(name, "")
		after, err2 := patched.Gres.For(name, "")
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		// A node without GPUs needs no GPU line either.
		if p.handOver || planned && !slices.ContainsFunc(after.Records, isGPU) {
			before.Records = slices.DeleteFunc(before.Records, isGPU)
		}
		if !slices.Equal(linesByName(before), linesByName(after)) {
			return fmt.Errorf("%s: no patch is printed, because it would change the lines of %s or their order; "+
				"move the GPU lines that have no NodeName to the top, where Slurm counts them", today.GresPath, name)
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
