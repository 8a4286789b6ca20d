package patch

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/slurmconf"
)

var (
	nodeName  = key{"NodeName"}
	gresTypes = key{"GresTypes"}
	// perNodeKeys are the lists that have an item for each name.
	perNodeKeys = []key{{"NodeHostname"}, {"NodeAddr"}, {"BcastAddr"}, {"Port"}}
)

// The keys that the patch may change on a node's line, as indexes of nodeKeys.
const (
	cpus = iota
	boards
	sockets
	coresPerSocket
	threadsPerCore
	realMemory
	gresKey
	features
	keyCount
)

var nodeKeys = [keyCount]key{{"CPUs", "Procs"}, {"Boards"}, {"Sockets", "SocketsPerBoard"}, {"CoresPerSocket"}, {"ThreadsPerCore"}, {"RealMemory"}, {"Gres"}, {"Features", "Feature"}}

// values has one for each of nodeKeys, or "".
type values [keyCount]string

func (v values) changes() []change {
	var changes []change
	for i, value := range v {
		if value != "" {
			changes = append(changes, change{nodeKeys[i], value})
		}
	}
	return changes
}

// nodeLine is a line that declares nodes.
type nodeLine struct {
	*statement
	names []string
	// wanted has the values that are to change, for each of names.
	wanted []values
	// inherited has the DEFAULT line from which each value comes, or nil.
	inherited [keyCount]*statement
}

func (m *maker) editSlurmConf(path string, statements []*statement, healthy []*merge.Member) error {
	var lines []*nodeLine
	var defaults [keyCount]*statement
	for _, s := range statements {
		switch {
		case !s.startsWith(nodeName):
		case strings.EqualFold(s.get(nodeName), "default"):
			for i, k := range nodeKeys {
				if s.get(k) != "" {
					defaults[i] = s
				}
			}
		default:
			lines = append(lines, m.nodeLine(s, defaults))
		}
	}
	changeDefaults(lines)
	for _, l := range lines {
		l.split()
	}

	main, err := m.files.open(path)
	if err != nil {
		return err
	}
	// Before the first node's line, no DEFAULT applies.
	nodesFile, nodesStart, settingsStart := main, len(main.text), len(main.text)
	if i := slices.IndexFunc(statements, func(s *statement) bool { return s.startsWith(nodeName) }); i >= 0 {
		nodesFile, nodesStart = statements[i].file, statements[i].start
	}
	if nodesFile == main {
		settingsStart = nodesStart
	}
	m.editGresTypes(statements, main, settingsStart)
	if added := m.newLines(healthy); added != nil {
		nodesFile.insert(nodesStart, added...)
	}
	return nil
}

func (m *maker) nodeLine(s *statement, defaults [keyCount]*statement) *nodeLine {
	l := &nodeLine{statement: s, names: s.hosts(nodeName)}
	var have values
	for i, k := range nodeKeys {
		have[i] = s.get(k)
		if have[i] == "" && defaults[i] != nil {
			have[i], l.inherited[i] = defaults[i].get(k), defaults[i]
		}
	}
	l.wanted = make([]values, len(l.names))
	known := map[*plan]values{}
	for i, name := range l.names {
		p, d := m.plans[name], m.site.Declared[name]
		if p == nil || d == nil || d.Position != s.Position {
			continue
		}
		if _, ok := known[p]; !ok {
			known[p] = p.differences(have)
		}
		l.wanted[i] = known[p]
		if memory, lower := m.memory[name]; lower {
			l.wanted[i][realMemory] = strconv.Itoa(memory)
		}
	}
	return l
}

// differences returns the values of the plan that a line does not have yet.
func (p *plan) differences(have values) values {
	var want values
	if p.gpus != "" {
		want[gresKey], want[features] = withGPUs(have[gresKey], p.gpus), withFeatures(have[features], p.features)
	}
	if g := p.geometry; g.CPUs > 0 {
		want[sockets], want[coresPerSocket], want[threadsPerCore] = strconv.Itoa(g.Sockets), strconv.Itoa(g.CoresPerSocket), strconv.Itoa(g.ThreadsPerCore)
		if have[cpus] != "" {
			want[cpus] = strconv.Itoa(g.CPUs)
		}
		if have[boards] != "" {
			want[boards] = "1"
		}
	}
	for i := range want {
		if want[i] == have[i] {
			want[i] = ""
		}
	}
	return want
}

// changeDefaults makes a change on the DEFAULT line where all nodes that inherit the value want it.
func changeDefaults(lines []*nodeLine) {
	changed := map[*statement]values{}
	for i := range keyCount {
		agreed := map[*statement]string{}
		for _, l := range lines {
			for _, wanted := range l.wanted {
				if value, seen := agreed[l.inherited[i]]; !seen {
					agreed[l.inherited[i]] = wanted[i]
				} else if value != wanted[i] {
					agreed[l.inherited[i]] = ""
				}
			}
		}
		for _, l := range lines {
			if source := l.inherited[i]; source != nil && agreed[source] != "" {
				all := changed[source]
				all[i] = agreed[source]
				changed[source] = all
				for node := range l.wanted {
					l.wanted[node][i] = ""
				}
			}
		}
	}
	for s, all := range changed {
		s.replace(s.with(all.changes()...))
	}
}

// split writes a copy of the line for each set of nodes that want the same.
func (l *nodeLine) split() {
	var order []values
	places := map[values][]int{}
	for i, wanted := range l.wanted {
		if places[wanted] == nil {
			order = append(order, wanted)
		}
		places[wanted] = append(places[wanted], i)
	}
	if len(order) <= 1 {
		if len(order) == 1 && order[0] != (values{}) {
			l.replace(l.with(order[0].changes()...))
		}
		return
	}
	type list struct {
		key   key
		items []string
	}
	lists := []list{{nodeName, l.names}}
	for _, k := range perNodeKeys {
		if items := l.hosts(k); len(items) >= len(l.names) { // A single value is every node's.
			lists = append(lists, list{k, items})
		}
	}
	copies := make([]string, len(order))
	for i, wanted := range order {
		changes := wanted.changes()
		for _, list := range lists {
			var items []string
			for _, place := range places[wanted] {
				items = append(items, list.items[place])
			}
			changes = append(changes, change{list.key, foldInOrder(items)})
		}
		copies[i] = l.with(changes...)
	}
	l.replace(copies...)
}

// editGresTypes adds the names that the healthy nodes need. A new line goes at an offset of main.
func (m *maker) editGresTypes(statements []*statement, main *file, offset int) {
	var last *statement
	var names []string
	for _, s := range statements {
		if s.get(gresTypes) != "" {
			last, names = s, strings.Split(s.get(gresTypes), ",")
		}
	}
	before := strings.Join(names, ",")
	needed := map[string]bool{}
	for _, p := range m.plans {
		for _, name := range p.gresNames {
			needed[name] = gres.IsWord(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		switch i := slices.IndexFunc(names, func(listed string) bool { return strings.EqualFold(listed, name) }); {
		case !needed[name]:
		case i < 0:
			names = append(names, name)
		case name == "gpu": // Slurm knows it in no other letter case.
			names[i] = name
		}
	}
	switch after := strings.Join(names, ","); {
	case after == before:
	case last == nil:
		main.insert(offset, "GresTypes="+after)
	default:
		last.replace(last.with(change{gresTypes, after}))
	}
}

// newLines declares the healthy nodes that have GPUs and no line.
func (m *maker) newLines(healthy []*merge.Member) []string {
	undeclared := slices.DeleteFunc(slices.Clone(healthy), func(member *merge.Member) bool {
		return m.plans[member.Name] == nil || m.plans[member.Name].undeclared == nil
	})
	settingsOf := func(member *merge.Member, memory int) gres.Slurm {
		settings := *m.plans[member.Name].undeclared
		settings.RealMemory = memory
		return settings
	}
	var lines []string
	for _, alike := range merge.GroupBy(undeclared, func(member *merge.Member) string { return slurmconf.NodeLine("", settingsOf(member, 0)) }) {
		for _, group := range merge.ByMemory(alike) {
			lines = append(lines, slurmconf.NodeLine(slurmconf.Fold(merge.Names(group)), settingsOf(group[0], group[0].RealMemory)))
		}
	}
	return lines
}
