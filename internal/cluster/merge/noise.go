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

// noise keeps the most telling of the skipped lines of each source.
type noise struct {
	lines   int
	telling map[source]answers.Skipped
	// heard holds the sources that have sent a record too.
	heard map[source]bool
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

// answered returns the bytes that it keeps, as add does.
func (n *noise) answered(rec answers.Record) int64 {
	if n.heard == nil {
		n.heard = map[source]bool{}
	}
	before := len(n.heard)
	n.heard[sourceOf(rec.Label, rec.At)] = true
	return int64((len(n.heard) - before) * (sourceBytes + len(rec.Label)))
}

// add prefers a source's last line, since banners come first. The launcher's word on the exit code says least.
func (n *noise) add(line answers.Skipped) int64 {
	if n.telling == nil {
		n.telling = map[source]answers.Skipped{}
	}
	n.lines++
	from := sourceOf(line.Host, line.At)
	_, known := n.telling[from]
	if !known || !strings.Contains(line.Text, "xited with exit code") {
		n.telling[from] = line
	}
	if known {
		return 0
	}
	return int64(sourceBytes + len(line.Host) + len(line.Text))
}

// Skipped is a line that was no record, and the hosts that sent its like.
type Skipped struct {
	// Hosts is a host list. It is "" for a line that names no host.
	Hosts string `json:"hosts,omitempty"`
	gres.Position
	Text string `json:"text"`
	// Answered is set if a record came from there as well.
	Answered bool `json:"answered"`
}

func (s Skipped) String() string { return cmp.Or(s.Hosts, s.Position.String()) + ": " + s.Text }

// Skipped returns the number of lines that were no record, and one of them for each source. Those that sent nothing else come first.
func (c *Cluster) Skipped() (lines int, list []Skipped) {
	type likeness struct {
		text, file string
		answered   bool
	}
	alike := map[likeness][]answers.Skipped{}
	for from, line := range c.noise.telling {
		key := likeness{line.Text, from.file, c.noise.heard[from] || c.members[from.host] != nil}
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

// withoutHost lets ssh's messages, which name the host, fold.
func withoutHost(line answers.Skipped) string {
	words := strings.Split(line.Text, " ")
	for i, word := range words {
		if strings.Trim(word, `:'",`) == line.Host {
			words[i] = strings.Replace(word, line.Host, "HOST", 1)
		}
	}
	return strings.Join(words, " ")
}
