package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// noise counts the skipped lines, and keeps the most informative one of each source.
type noise struct {
	lines   int
	samples map[source]answers.Skipped
	// heard holds the sources that have sent a record too.
	heard map[source]bool
	// exits are the launchers' reports of exit code 1. They wait, since that is how `gresgen health` ends on a fault.
	exits []answers.Skipped
}

// source is a host or, for lines that name none, a file.
type source struct{ host, file string }

func sourceOf(host string, at gres.Position) source {
	if host == "" {
		return source{file: at.File}
	}
	return source{host: host}
}

const sourceBytes = 128

// answered notes that a source has sent a record. Like add, it returns the bytes of memory that this takes.
func (n *noise) answered(rec answers.Record) int64 {
	if n.heard == nil {
		n.heard = map[source]bool{}
	}
	before := len(n.heard)
	n.heard[sourceOf(rec.Label, rec.At)] = true
	return int64((len(n.heard) - before) * (sourceBytes + len(rec.Label)))
}

func (n *noise) add(line answers.Skipped) int64 {
	if line.Host != "" && strings.HasSuffix(line.Text, "xited with exit code 1") {
		n.exits = append(n.exits, line)
		return int64(sourceBytes + len(line.Host) + len(line.Text))
	}
	return n.sample(line)
}

// settleExits counts the exit codes that no answer from health explains.
func (c *Cluster) settleExits() {
	for _, line := range c.noise.exits {
		list, _ := slurmconf.ParseHostList(line.Host) // A source that is not a host list matches no node.
		names, _ := list.Expand()
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return c.healths[c.nodeName(name)] == nil }) {
			c.noise.sample(line)
		}
	}
	c.noise.exits = nil
}

// nodeName returns Slurm's name for a host, which a launcher may name with its domain.
func (c *Cluster) nodeName(host string) string {
	if !c.hasAnswered(host) {
		host, _, _ = strings.Cut(host, ".")
	}
	return cmp.Or(c.Names[host], host)
}

// sample prefers a source's last line, since banners come first. But any line says more than the launcher's report of an exit code.
func (n *noise) sample(line answers.Skipped) int64 {
	if n.samples == nil {
		n.samples = map[source]answers.Skipped{}
	}
	n.lines++
	from := sourceOf(line.Host, line.At)
	_, known := n.samples[from]
	if !known || !strings.Contains(line.Text, "xited with exit code") {
		n.samples[from] = line
	}
	if known {
		return 0
	}
	return int64(sourceBytes + len(line.Host) + len(line.Text))
}

// Skipped is a line outside the records, and the hosts that sent the same.
type Skipped struct {
	// Hosts is a host list. It is "" for a line that names no host.
	Hosts string `json:"hosts,omitempty"`
	gres.Position
	Text string `json:"text"`
	// Answered is set if a record came from there as well.
	Answered bool `json:"answered"`
}

func (s Skipped) String() string { return cmp.Or(s.Hosts, s.Position.String()) + ": " + s.Text }

// Skipped returns the number of lines outside the records, and one of them for each source. Those that sent nothing else come first.
func (c *Cluster) Skipped() (lines int, list []Skipped) {
	type likeness struct {
		text, file string
		answered   bool
	}
	c.settleExits()
	alike := map[likeness][]answers.Skipped{}
	for from, line := range c.noise.samples {
		key := likeness{line.Text, from.file, c.noise.heard[from] || c.hasAnswered(from.host)}
		if gres.IsNodeName(from.host) {
			key.text = withoutHost(line)
		}
		alike[key] = append(alike[key], line)
	}
	list = []Skipped{}
	for key, group := range alike {
		first := slices.MinFunc(group, func(a, b answers.Skipped) int { return ComparePlaces(a.At, b.At) })
		hosts := make([]string, len(group))
		for i, line := range group {
			hosts[i] = line.Host
		}
		text := first.Text
		if slices.ContainsFunc(group, func(line answers.Skipped) bool { return line.Text != text }) {
			text = key.text
		}
		list = append(list, Skipped{wording.Printable(slurmconf.Fold(hosts)), first.At, wording.Printable(text), key.answered})
	}
	slices.SortFunc(list, func(a, b Skipped) int {
		switch {
		case a.Answered == b.Answered:
			return ComparePlaces(a.Position, b.Position)
		case a.Answered:
			return 1
		}
		return -1
	})
	return c.noise.lines, list
}

// withoutHost replaces the host's name, so that ssh's messages about different hosts fold into one.
func withoutHost(line answers.Skipped) string {
	words := strings.Split(line.Text, " ")
	for i, word := range words {
		if strings.Trim(word, `:'",`) == line.Host {
			words[i] = strings.Replace(word, line.Host, "HOST", 1)
		}
	}
	return strings.Join(words, " ")
}
