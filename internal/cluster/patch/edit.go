package patch

import (
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/slurm/confedit"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// edit returns the site's files with the plans carried out, and with the settings for the scripts.
func edit(today *version, members []*merge.Member, plans plans, scripts []string, notes *notes) (*confedit.Files, error) {
	files := &confedit.Files{}
	if err := files.Open(today.SlurmPath, today.lines); err != nil {
		return nil, err
	}
	editSlurmConf(files, today, plans, append(newGresTypes(today, plans), scripts...), newLines(members, plans))
	return files, editGresConf(files, today, members, plans, notes)
}

// editSlurmConf gives the nodes' lines their new values, and adds settings such as "GresTypes=gpu", and lines for new nodes.
func editSlurmConf(files *confedit.Files, today *version, plans plans, settings, newNodes []string) {
	shared := sharedValues(today, plans)
	for _, nodes := range today.nodeLines {
		editNodeLine(files, nodes, plans, shared)
	}
	for line, values := range shared {
		files.Set(line.Position, settingsFor(values, conftext.NodeLine{Line: *line}))
	}
	var newSettings []string
	for _, setting := range settings {
		key, _, _ := strings.Cut(setting, "=")
		switch _, line := today.setting(key); {
		case line == nil:
			newSettings = append(newSettings, setting)
		case isScript(key) && line.Get(key) != "":
			files.InsertAfter(line.Position, setting)
		default:
			files.Set(line.Position, []string{setting})
		}
	}

	// New nodes go before the first node's line, where no DEFAULT applies.
	first := slices.IndexFunc(today.lines, func(l conftext.Line) bool { return l.Key() == "nodename" })
	switch {
	case first < 0:
		files.Append(today.SlurmPath, slices.Concat(newSettings, newNodes)...)
	case today.lines[first].File == today.SlurmPath:
		files.InsertBefore(today.lines[first].Position, slices.Concat(newSettings, newNodes)...)
	default:
		files.Append(today.SlurmPath, newSettings...)
		files.InsertBefore(today.lines[first].Position, newNodes...)
	}
}

// isScript reports whether a key's new value goes beside the site's, and not in its place.
func isScript(key string) bool { return key == "Prolog" || key == "Epilog" }

// sharedValues returns for each NodeName=DEFAULT line the new values that all nodes which inherit them want.
func sharedValues(today *version, plans plans) map[*conftext.Line][keyCount]string {
	shared := map[*conftext.Line][keyCount]string{}
	for key, names := range nodeKeys {
		var heirs wording.Groups[*conftext.Line, declaration]
		for _, nodes := range today.nodeLines {
			if line := nodes[0].Setting(names...).Default; line != nil {
				heirs.Add(line, nodes...)
			}
		}
		for line, nodes := range heirs.All() {
			values := shared[line]
			values[key] = plans[nodes[0].name()].values[key]
			disagrees := func(d declaration) bool { return plans[d.name()].values[key] != values[key] }
			if values[key] != "" && !slices.ContainsFunc(nodes, disagrees) {
				shared[line] = values
			}
		}
	}
	return shared
}

// settingsFor writes each value under the name of its key that counts today, since another name might not override that one.
func settingsFor(values [keyCount]string, line conftext.NodeLine) (settings []string) {
	for key, value := range values {
		if value == "" {
			continue
		}
		names, inUse := nodeKeys[key], line.Setting(nodeKeys[key]...).Key
		name := names[len(names)-1]
		if strings.EqualFold(names[0], inUse) {
			name = names[0]
		}
		settings = append(settings, name+"="+value)
	}
	return settings
}

// editNodeLine writes a copy of a line for each set of its nodes that want the same.
func editNodeLine(files *confedit.Files, nodes []declaration, plans plans, shared map[*conftext.Line][keyCount]string) {
	line := nodes[0].NodeLine
	var alike wording.Groups[[keyCount]string, declaration]
	for _, d := range nodes {
		values := plans[d.name()].values
		for key, value := range values {
			if value != "" && shared[line.Setting(nodeKeys[key]...).Default][key] != "" {
				values[key] = ""
			}
		}
		alike.Add(values, d)
	}
	var copies [][]string
	for values, part := range alike.All() {
		settings := settingsFor(values, *line)
		if len(part) < len(nodes) {
			settings = append(settings, listsFor(part)...)
		} else if settings == nil {
			return
		}
		copies = append(copies, settings)
	}
	files.Set(line.Position, copies...)
}

// listsFor returns the host list of some of a line's nodes, and the other lists that are split with it.
func listsFor(nodes []declaration) (settings []string) {
	for k, key := range listKeys {
		if nodes[0].items[k] == "" {
			continue
		}
		items := make([]string, len(nodes))
		for i, d := range nodes {
			items[i] = d.items[k]
		}
		value := foldInOrder(items)
		if key == "Port" && len(items) > 1 { // A bracket that does not start the value is a fatal error in Slurm.
			value = "[" + strings.NewReplacer("[", "", "]", "").Replace(value) + "]"
		}
		settings = append(settings, key+"="+value)
	}
	return settings
}

// foldInOrder folds names without sorting them, since a node's address goes by its place in the list.
func foldInOrder(names []string) string {
	var runs []string
	for len(names) > 0 {
		n := 1
		for n < len(names) && slurmconf.CompareHosts(names[n-1], names[n]) < 0 {
			n++
		}
		runs, names = append(runs, slurmconf.Fold(names[:n])), names[n:]
	}
	return strings.Join(runs, ",")
}

// newGresTypes returns the setting that has the names which the planned nodes need, or nil if today's has them.
func newGresTypes(today *version, plans plans) []string {
	old, _ := today.setting("grestypes")
	var names []string
	if old != "" {
		names = strings.Split(old, ",")
	}
	needed := map[string]bool{}
	for _, p := range plans {
		for _, name := range p.gresTypes {
			needed[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		switch i := slices.IndexFunc(names, func(listed string) bool { return strings.EqualFold(listed, name) }); {
		case i < 0 && gres.IsWord(name):
			names = append(names, name)
		case name == "gpu": // Slurm accepts only this spelling; case matters.
			names[i] = name
		}
	}
	if value := strings.Join(names, ","); value != old {
		return []string{"GresTypes=" + value}
	}
	return nil
}

// newLines declares the healthy nodes that have GPUs and no line.
func newLines(members []*merge.Member, plans plans) (lines []string) {
	lineOf := func(names string, m *merge.Member, memory int) string {
		settings := *plans[m.Name].newLine
		settings.RealMemory = memory
		return slurmconf.NodeLine(names, settings)
	}
	undeclared := slices.DeleteFunc(slices.Clone(members), func(m *merge.Member) bool { return plans[m.Name].newLine == nil })
	for _, alike := range merge.GroupBy(undeclared, func(m *merge.Member) string { return lineOf("", m, 0) }) {
		for _, group := range merge.ByMemory(alike) {
			lines = append(lines, lineOf(slurmconf.Fold(merge.Names(group)), group[0], group[0].RealMemory))
		}
	}
	return lines
}
