package scontrol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
)

// Node is a record of `scontrol show node`.
type Node struct {
	Name   string
	State  []string // such as IDLE and DRAIN
	Reason string
	// ReasonTime is when the reason was last set or added to, or zero.
	ReasonTime time.Time
	Comment    string
	Geometry   gres.Geometry
	RealMemory int
	Gres       []gres.Resource

	busyCPUs int
	err      error
}

// Is reports whether the node has any of the states.
func (n Node) Is(states ...string) bool {
	return slices.ContainsFunc(n.State, func(state string) bool { return slices.Contains(states, state) })
}

// OutOfService reports whether the node is in a state that keeps jobs off, and has a reason for it.
// The reason alone is not enough: Slurm 24.11 keeps it on a resumed node, and a node that awaits a reboot still takes jobs.
func (n Node) OutOfService() bool { return n.Reason != "" && n.Is("DRAIN", "DOWN", "FAIL") }

// slurmsAdditions are what the controller appends to an existing reason, after " : ".
var slurmsAdditions = []string{
	"reboot issued", "reboot requested", "reboot timed out", RebootComplete,
	"Not responding", "ResumeTimeout reached", "Node unexpectedly rebooted",
}

// RebootComplete is added to the reason of a node that was rebooted with nextstate=DOWN.
const RebootComplete = "reboot complete"

// GivenReason returns the reason as someone gave it, and what Slurm has added since.
func (n Node) GivenReason() (given string, added []string) {
	given = n.Reason
	for {
		i := strings.LastIndex(given, " : ")
		if i < 0 || !slices.Contains(slurmsAdditions, given[i+len(" : "):]) {
			return given, added
		}
		given, added = given[:i], append(added, given[i+len(" : "):])
	}
}

// Busy reports whether jobs are running.
func (n Node) Busy() bool { return n.busyCPUs > 0 || n.Is("ALLOCATED", "MIXED", "COMPLETING") }

var signature = regexp.MustCompile(` \[[^\[\]]*@([^\[\]@]*)\]$`)

// parseLine takes the first value of each key, so that free text further down cannot pose as one.
func (n *Node) parseLine(line string) {
	line = strings.TrimSpace(line)
	key, value, _ := strings.Cut(line, "=")
	switch {
	case key == "Reason" && n.Reason == "":
		n.Reason = signature.ReplaceAllString(value, "")
		if match := signature.FindStringSubmatch(value); match != nil {
			n.ReasonTime, _ = time.Parse("2006-01-02T15:04:05", match[1]) // It stays zero if it is in another form.
		}
	case key == "Comment" && n.Comment == "":
		n.Comment = value
	case n.State != nil || slices.Contains([]string{"OS", "AvailableFeatures", "ActiveFeatures"}, key):
	case key == "Gres":
		n.Gres, n.err = slurmconf.ParseResources(value)
	default:
		numbers := map[string]*int{"CPUTot": &n.Geometry.CPUs, "Sockets": &n.Geometry.Sockets, "CoresPerSocket": &n.Geometry.CoresPerSocket,
			"ThreadsPerCore": &n.Geometry.ThreadsPerCore, "RealMemory": &n.RealMemory, "CPUAlloc": &n.busyCPUs}
		for word := range strings.FieldsSeq(line) {
			switch key, value, _ := strings.Cut(word, "="); {
			case key == "NodeName":
				n.Name = value
			case key == "State":
				n.State = strings.FieldsFunc(value, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
			case numbers[key] != nil:
				number, _ := strconv.ParseUint(value, 10, 31) // "N/A" is 0.
				*numbers[key] = int(number)
			}
		}
	}
}
