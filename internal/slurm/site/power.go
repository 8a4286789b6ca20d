package site

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// SuspendTime returns the setting by which Slurm powers a node down once it is idle. It is false if Slurm never does.
func (s Settings) SuspendTime(name string) (Setting, bool) {
	if s.Get("suspendprogram").Value == "" || s.Get("resumeprogram").Value == "" {
		return Setting{}, false
	}
	var line conftext.NodeLine
	for _, l := range slices.Backward(conftext.NodeLines(s.lines)) {
		if inList(l.Get("nodename"), name) {
			line = l
		}
	}
	names := s.namesOf(name, strings.Split(line.Setting("features", "feature").Value, ","))
	covers := func(list string) bool {
		return strings.EqualFold(list, "all") || slices.ContainsFunc(names, func(name string) bool { return inList(list, name) })
	}
	// "n[1-9]:4" spares any four of those nodes, and so not a drained one.
	if covers(withCount().ReplaceAllString(s.Get("suspendexcnodes").Value, "")) {
		return Setting{}, false
	}
	// The node's own time beats its partitions', of which the longest counts, and those beat the cluster's.
	var ofPartitions Setting
	var defaults conftext.Line
	for _, l := range s.lines {
		value := func(key string) string { return cmp.Or(l.Get(key), defaults.Get(key)) }
		switch partition := l.Get("partitionname"); {
		case l.Key() != "partitionname":
		case strings.EqualFold(partition, "default"):
			defaults.Pairs = slices.Concat(defaults.Pairs, l.Pairs)
		case !covers(value("nodes")):
		case s.Get("suspendexcparts").Has(partition):
			return Setting{}, false
		case value("suspendtime") != "" && (ofPartitions.Value == "" || seconds(value("suspendtime")) > seconds(ofPartitions.Value)):
			ofPartitions = Setting{l.Position, value("suspendtime")}
		}
	}
	time := cmp.Or(ofPartitions, s.Get("suspendtime"))
	if own := line.Setting("suspendtime").Value; own != "" {
		time = Setting{line.Position, own}
	}
	return time, seconds(time.Value) != never
}

var withCount = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:[^,\[]|\[[^\]]*\])+:\d+,?`) })

const never = math.MaxInt

// seconds reads a SuspendTime, which INFINITE, NONE and -1 turn off.
func seconds(value string) int {
	if n, err := strconv.Atoi(value); err == nil && n >= 0 {
		return n
	}
	return never
}

// namesOf returns a node's name, and those of the node sets that it is in.
func (s Settings) namesOf(name string, features []string) []string {
	names := []string{name}
	for _, l := range s.lines {
		feature, nodes := l.Get("feature"), l.Get("nodes")
		isMember := feature != "" && slices.Contains(features, feature) || strings.EqualFold(nodes, "all") || inList(nodes, name)
		if l.Key() == "nodeset" && isMember {
			names = append(names, l.Get("nodeset"))
		}
	}
	return names
}
