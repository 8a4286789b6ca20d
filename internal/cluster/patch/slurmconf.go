package patch

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

var (
	nodeName  = key{"NodeName"}
	gresTypes = key{"GresTypes"}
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

var nodeKeys = [keyCount]key{
	{"CPUs", "Procs"}, {"Boards"}, {"SocketsPerBoard", "Sockets"}, {"CoresPerSocket"}, {"ThreadsPerCore"},
	{"RealMemory"}, {"Gres"}, {"Feature", "Features"},
}

// values has one for each of nodeKeys, or "".
type values [keyCount]string

// nodeLine is a line that declares nodes.
type nodeLine struct {
	*statement
	node  conftext.NodeLine
	names []string
	// wanted has the values that are to change, for each of names.
	wanted []values
}

func (l *nodeLine) setting(k key) conftext.Setting { return l.node.Setting(k.lower()...) }

// change sets a key under the name that counts for the line, since another of its names might not override that one.
func (l *nodeLine) change(k key, value string) change {
	if i := slices.Index(k.lower(), l.setting(k).Key); i >= 0 {
		return change{k[i : i+1], value}
	}
	return change{k[len(k)-1:], value}
}

func (l *nodeLine) changes(wanted values) []change {
	var changes []change
	for i, value := range wanted {
		if value != "" {
			changes = append(changes, l.change(nodeKeys[i], value))
		}
	}
	return changes
}

func (d *draft) editSlurmConf(path string) error {
	statements, err := d.files.statements(d.site.Config.Lines())
	if err != nil {
		return err
	}
	parsed, at := make([]conftext.Line, len(statements)), map[gres.Position]*statement{}
	for i, s := range statements {
		parsed[i], at[s.Position] = s.Line, s
	}
	var lines []*nodeLine
	for _, node := range conftext.NodeLines(parsed) {
		lines = append(lines, d.nodeLine(at[node.Position], node))
	}
	for place, changes := range defaultChanges(lines) {
		at[place].replace(at[place].with(changes...))
	}
	for _, l := range lines {
		l.split()
	}

	main, err := d.files.open(path)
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
	d.editGresTypes(statements, main, settingsStart)
	if added := d.newLines(); added != nil {
		nodesFile.insert(nodesStart, added...)
	}
	return nil
}

func (d *draft) nodeLine(s *statement, node conftext.NodeLine) *nodeLine {
	l := &nodeLine{statement: s, node: node, names: expand(s.get(nodeName))}
	var have values
	for i, k := range nodeKeys {
		have[i] = l.setting(k).Value
	}
	l.wanted = make([]values, len(l.names))
	var byPlan wording.Groups[*plan, int]
	for i, name := range l.names {
		if p, declared := d.plans[name], d.site.Declared[name]; p != nil && declared != nil && declared.Position == s.Position {
			byPlan.Add(p, i)
		}
	}
	for p, places := range byPlan.All() {
		want, stale := p.differences(have, d.before.groups.features)
		for _, i := range places {
			l.wanted[i] = want
			if memory, lower := d.memory[l.names[i]]; lower {
				l.wanted[i][realMemory] = strconv.Itoa(memory)
			}
			if stale != nil {
				d.remarks.review(l.names[i:i+1],
					"it keeps the feature "+wording.List(stale)+", which is no longer true, because a NodeSet needs it",
					"change the node's Features and the NodeSet together, by hand")
			}
		}
	}
	return l
}

// differences returns the values of the plan that a line does not have yet, and the needed features that no longer hold.
func (p *plan) differences(have values, needed []string) (want values, stale []string) {
	if p.gpus != "" {
		want[gresKey] = withGPUs(have[gresKey], p.gpus)
		want[features], stale = withFeatures(have[features], p.features, needed)
	}
	if g := p.geometry; g.CPUs > 0 {
		want[sockets], want[coresPerSocket] = strconv.Itoa(g.Sockets), strconv.Itoa(g.CoresPerSocket)
		want[threadsPerCore] = strconv.Itoa(g.ThreadsPerCore)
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
	return want, stale
}

// defaultChanges moves a change to the DEFAULT line, where all nodes that inherit the value want it.
func defaultChanges(lines []*nodeLine) map[gres.Position][]change {
	changes := map[gres.Position][]change{}
	for i, k := range nodeKeys {
		var heirs wording.Groups[*conftext.Line, *nodeLine]
		for _, l := range lines {
			if from := l.setting(k).Default; from != nil && len(l.wanted) > 0 {
				heirs.Add(from, l)
			}
		}
		for from, group := range heirs.All() {
			value := group[0].wanted[0][i]
			disagrees := func(l *nodeLine) bool {
				return slices.ContainsFunc(l.wanted, func(wanted values) bool { return wanted[i] != value })
			}
			if value == "" || slices.ContainsFunc(group, disagrees) {
				continue
			}
			changes[from.Position] = append(changes[from.Position], group[0].change(k, value))
			for _, l := range group {
				for node := range l.wanted {
					l.wanted[node][i] = ""
				}
			}
		}
	}
	return changes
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
			l.replace(l.with(l.changes(order[0])...))
		}
		return
	}
	lists := perNodeLists(l.node)
	copies := make([]string, len(order))
	for i, wanted := range order {
		changes := l.changes(wanted)
		for _, list := range lists {
			changes = append(changes, list.only(places[wanted]))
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
		case name == "gpu": // Slurm accepts only this spelling; case matters.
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
func (m *maker) newLines() []string {
	undeclared := slices.DeleteFunc(slices.Clone(m.members), func(member *merge.Member) bool {
		return m.plans[member.Name] == nil || m.plans[member.Name].undeclared == nil
	})
	settingsOf := func(member *merge.Member, memory int) gres.Slurm {
		settings := *m.plans[member.Name].undeclared
		settings.RealMemory = memory
		return settings
	}
	lineOf := func(member *merge.Member) string { return slurmconf.NodeLine("", settingsOf(member, 0)) }
	var lines []string
	for _, alike := range merge.GroupBy(undeclared, lineOf) {
		for _, group := range merge.ByMemory(alike) {
			lines = append(lines, slurmconf.NodeLine(slurmconf.Fold(merge.Names(group)), settingsOf(group[0], group[0].RealMemory)))
		}
	}
	return lines
}
