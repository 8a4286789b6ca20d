package slurmconf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// FragmentPath is where gres.conf includes the fragment from, unless the site moves it.
const FragmentPath = "/run/gresgen/gres.conf"

// FragmentHeader starts every fragment.
const FragmentHeader = "# Written by gresgen. Edits are lost when slurmd starts.\n"

// Fragment returns the node's part of gres.conf. Equal hardware gives equal bytes.
func Fragment(n *gres.Node) string {
	var b strings.Builder
	b.WriteString(FragmentHeader)
	for _, f := range n.Findings {
		if f.Code == codes.LinksOmitted {
			b.WriteString(Comment(f.Message))
		}
	}
	switch n.Slurm.AutoDetectOff {
	case gres.ScopeNode:
		b.WriteString("NodeName=" + n.Name + " AutoDetect=off\n")
	case gres.ScopeGlobal:
		b.WriteString("AutoDetect=off\n")
	case gres.ScopeNone:
	}
	for _, r := range Records(n) {
		b.WriteString(r.String() + "\n")
	}
	return b.String()
}

// Comment turns any text into one comment line.
func Comment(text string) string {
	return fmt.Sprintf("# %.600s.\n", strings.ReplaceAll(wording.Printable(text), `\`, "/"))
}

// Records returns a record for each of the node's GPUs, then one for its shards.
func Records(n *gres.Node) []Record {
	records := make([]Record, 0, len(n.GPUs)+1)
	flags := flagsFor(n.GPUs)
	for _, g := range n.GPUs {
		r := Record{Name: "gpu", Type: g.Type, Files: g.Files, Multiple: len(g.Files) > 1, Cores: g.Cores, Flags: flags}
		if !n.Slurm.OmitLinks {
			r.Links = formatLinks(g.Links)
		}
		records = append(records, r)
	}
	if shards := gres.Total(n.Slurm.Gres, "shard"); shards > 0 {
		records = append(records, Record{Name: "shard", Count: strconv.Itoa(shards)})
	}
	return records
}

// flagsFor names every vendor present, because Slurm wants the same Flags on all lines.
func flagsFor(gpus []gres.GPU) string {
	var flags []string
	for _, v := range vendors.All {
		if slices.ContainsFunc(gpus, func(g gres.GPU) bool { return string(g.Vendor) == v.Name }) {
			flags = append(flags, v.Flag)
		}
	}
	return strings.Join(flags, ",")
}

func formatLinks(links []int) string {
	var b []byte
	for i, count := range links {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(count), 10)
	}
	return string(b)
}

// String returns the record as a line of gres.conf.
func (r Record) String() string {
	fileKey := "File"
	if r.Multiple {
		fileKey = "MultipleFiles"
	}
	return joinPairs(pair{"Name", r.Name}, pair{"Type", r.Type}, pair{fileKey, strings.Join(r.Files, ",")},
		pair{"Count", r.Count}, pair{"Cores", r.Cores}, pair{"Links", r.Links}, pair{"Flags", r.Flags})
}

// NodeLine returns slurm.conf's line for a node or a host list.
func NodeLine(names string, s gres.Slurm) string {
	pairs := []pair{{"NodeName", names}}
	if g := s.Geometry; g.CPUs > 0 {
		pairs = append(pairs, pair{"CPUs", fmt.Sprintf("%d Boards=1 SocketsPerBoard=%d CoresPerSocket=%d ThreadsPerCore=%d",
			g.CPUs, g.Sockets, g.CoresPerSocket, g.ThreadsPerCore)})
	}
	if s.RealMemory > 0 {
		pairs = append(pairs, pair{"RealMemory", strconv.Itoa(s.RealMemory)})
	}
	return joinPairs(append(pairs, pair{"Gres", gres.Resources(s.Gres)}, pair{"Features", strings.Join(s.Features, ",")})...)
}

// DynamicConf returns the argument of `slurmd -Z --conf`. slurmd adds the geometry and the memory.
func DynamicConf(s gres.Slurm) string {
	return joinPairs(pair{"Gres", gres.Resources(s.Gres)}, pair{"Feature", strings.Join(s.Features, ",")})
}

type pair struct{ key, value string }

func joinPairs(pairs ...pair) string {
	var words []string
	for _, p := range pairs {
		if p.value != "" {
			words = append(words, p.key+"="+p.value)
		}
	}
	return strings.Join(words, " ")
}
