package merge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// health is one node's `gresgen health --format json`.
type health struct {
	Version  int    `json:"version"`
	Node     string `json:"node"`
	Expected int    `json:"expected"`
	Present  int    `json:"present"`
	// Time and the phase are missing in the answers of gresgen 0.3 and earlier.
	Time time.Time `json:"time"`
	Status
	Action struct {
		Kind string `json:"kind"`
	} `json:"action"`
	Findings []gres.Finding `json:"findings"`
	History  []gpuHistory   `json:"history"`

	recent []RecentFault
	at     gres.Position
	// size is that of the record, which is more than is kept of it.
	size int
}

// gpuHistory is the faults that one GPU has had.
type gpuHistory struct {
	ID           string      `json:"id"`
	PCI          string      `json:"pci"`
	KeepsFailing bool        `json:"keeps_failing"`
	Faults       []PastFault `json:"faults"`
}

// PastFault is one fault in a GPU's history, or a reset or an uncorrectable error that only warned.
type PastFault struct {
	Time     time.Time     `json:"time"`
	Severity gres.Severity `json:"severity,omitempty"`
	Code     string        `json:"code"`
	Message  string        `json:"message"`
	Jobs     []string      `json:"jobs,omitempty"`
}

func (f PastFault) isWarning() bool { return f.Severity == gres.Warning }

func decodeHealth(rec answers.Record) (*health, error) {
	const newestVersion = 1
	h := &health{at: rec.At, size: len(rec.Data)}
	err := json.Unmarshal(rec.Data, h)
	switch {
	case h.Version > newestVersion:
		return nil, fmt.Errorf("health record of version %d, and this gresgen reads up to %d", h.Version, newestVersion)
	case err != nil:
		return nil, err
	case !gres.IsNodeName(h.Node):
		return nil, fmt.Errorf("%.60q is not a node name", h.Node)
	}
	h.Findings = slices.DeleteFunc(h.Findings, func(f gres.Finding) bool { return f.Severity == gres.Info })
	h.recent = recentFaults(h)
	h.History = slices.DeleteFunc(h.History, func(g gpuHistory) bool { return !g.KeepsFailing })
	return h, nil
}

func (c *Cluster) addHealth(h *health) {
	switch first := c.healths[h.Node]; {
	case first == nil:
		c.count(h.Node)
		c.healths[h.Node] = h
		c.held.Add(int64(h.size))
	case first.Present != h.Present || !slices.Equal(first.Findings, h.Findings):
		c.contradiction(h.Node, first.at, h.at)
	}
}

// Health sums up the nodes' answers from `gresgen health`. Nodes are host lists.
type Health struct {
	// Nodes counts the answers. Of those, Faulty have an error or are out of service for one,
	// Returned are in service after a recent fault, and Warned have only warnings.
	Nodes  int `json:"nodes"`
	Faulty int `json:"faulty"`
	Warned int `json:"warned"`
	// Expected and Present count GPUs.
	Expected int `json:"expected"`
	Present  int `json:"present"`
	Returned int `json:"returned"`
	// Phases has the nodes that are out or have a fault, those that need a person first.
	Phases []NodesInPhase `json:"phases"`
	Recent []RecentFault  `json:"recent"`
	// Faults has the errors and warnings, the worst first.
	Faults      []Fault      `json:"faults"`
	Actions     []Action     `json:"actions"`
	KeepFailing []FailingGPU `json:"keep_failing"`
	// Unknown are the nodes that sent a record of their hardware, and none of their health.
	Unknown string `json:"unknown,omitempty"`
}

// Fault is a finding that is equal on some nodes, apart from the device.
type Fault struct {
	gres.Finding
	Nodes   string        `json:"nodes"`
	Count   int           `json:"count"`
	Devices []FaultDevice `json:"devices,omitempty"`

	// errors is the largest count, if the finding is a count of errors.
	errors uint64
}

// FaultDevice is a PCI address, and the nodes that have a fault there.
type FaultDevice struct {
	Device string `json:"device"`
	Nodes  string `json:"nodes"`
}

// Action is what gresgen has done about some nodes, such as "drained".
type Action struct {
	Kind  string `json:"kind"`
	Nodes string `json:"nodes"`
}

// FailingGPU is a GPU that keeps failing.
type FailingGPU struct {
	Node   string    `json:"node"`
	PCI    string    `json:"pci"`
	ID     string    `json:"id"`
	Faults int       `json:"faults"`
	Last   PastFault `json:"last,omitzero"`
}

// health returns nil if no node has sent its health.
func (c *Cluster) health() *Health {
	if len(c.healths) == 0 {
		return nil
	}
	nodes := slices.SortedFunc(maps.Values(c.healths), func(a, b *health) int { return slurmconf.CompareHosts(a.Node, b.Node) })
	sum := &Health{Nodes: len(nodes), Faults: foldFaults(nodes), Actions: []Action{}, KeepFailing: failingGPUs(nodes)}
	sum.Phases, sum.Recent = foldPhases(nodes), allRecent(nodes)
	var actions wording.Groups[string, string]
	for _, h := range nodes {
		sum.Expected, sum.Present = sum.Expected+h.Expected, sum.Present+min(h.Present, h.Expected)
		switch {
		case gres.HasError(h.Findings) || h.isOut():
			sum.Faulty++
		case slices.ContainsFunc(h.recent, func(f RecentFault) bool { return !f.isWarning() }):
			sum.Returned++
		case len(h.Findings) > 0:
			sum.Warned++
		}
		if h.Action.Kind != "" {
			actions.Add(h.Action.Kind, h.Node)
		}
	}
	for kind, names := range actions.All() {
		sum.Actions = append(sum.Actions, Action{kind, slurmconf.Fold(names)})
	}
	sum.Unknown = fold(slices.DeleteFunc(c.Members(), func(m *Member) bool { return c.healths[m.Name] != nil }))
	return sum
}

func foldFaults(nodes []*health) []Fault {
	type sighting struct {
		node    string
		finding gres.Finding
	}
	var groups wording.Groups[gres.Finding, sighting]
	for _, h := range nodes {
		for _, f := range h.Findings {
			general := f
			if f.Device != "" {
				general.Device, general.Remedy = "", strings.ReplaceAll(f.Remedy, f.Device, "ADDRESS")
			}
			if before, count, after, isCount := splitCount(f); isCount { // Counts with as many digits are of one size.
				general.Message = before + strings.Repeat("9", len(strconv.FormatUint(count, 10))) + after
			}
			groups.Add(general, sighting{h.Node, f})
		}
	}
	faults := []Fault{}
	for general, sightings := range groups.All() {
		var names []string
		var counts []uint64
		var devices wording.Groups[string, string]
		for _, s := range sightings {
			names = append(names, s.node)
			if _, count, _, isCount := splitCount(s.finding); isCount {
				counts = append(counts, count)
			}
			if s.finding.Device != "" {
				devices.Add(s.finding.Device, s.node)
			}
		}
		names = slices.Compact(names)
		fault := Fault{Finding: general, Nodes: slurmconf.Fold(names), Count: len(names)}
		if before, _, after, isCount := splitCount(general); isCount {
			least := slices.Min(counts)
			fault.errors = slices.Max(counts)
			fault.Message = fmt.Sprint(before, least, after)
			if least != fault.errors {
				fault.Message = fmt.Sprint(before, least, " to ", fault.errors, after)
			}
		}
		for device, names := range devices.All() {
			fault.Devices = append(fault.Devices, FaultDevice{device, slurmconf.Fold(names)})
		}
		if len(fault.Devices) == 1 {
			fault.Remedy = sightings[0].finding.Remedy
		}
		faults = append(faults, fault)
	}
	slices.SortStableFunc(faults, worstFirst)
	return faults
}

var countInMessage = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([^(]*\()(\d{1,19})(\).*)$`) })

// splitCount finds the number in a finding such as "corrected errors (700)".
func splitCount(f gres.Finding) (before string, count uint64, after string, isCount bool) {
	if !strings.HasPrefix(f.Code, "ecc-") && f.Code != codes.BadPage && f.Code != codes.RetiredPages {
		return "", 0, "", false
	}
	match := countInMessage().FindStringSubmatch(f.Message)
	if match == nil {
		return "", 0, "", false
	}
	count, _ = strconv.ParseUint(match[2], 10, 64) // The pattern admits only what fits.
	return match[1], count, match[3], true
}

// worstFirst goes by severity. Then comes a GPU that does not work at all, then any other fault, then what could not be read.
// Among equals, counts of errors come last, the largest first. Of the others, the one on more nodes is worse.
func worstFirst(a, b Fault) int {
	weight := func(f Fault) int {
		return slices.Index([]codes.Class{codes.Unseen, codes.Optional, codes.Fault, codes.Failure}, codes.Table[f.Code].Class)
	}
	return cmp.Or(GravestFirst(a.Severity, b.Severity), cmp.Compare(weight(b), weight(a)),
		cmp.Compare(min(a.errors, 1), min(b.errors, 1)), cmp.Compare(b.errors, a.errors), cmp.Compare(b.Count, a.Count))
}

func failingGPUs(nodes []*health) []FailingGPU {
	gpus := []FailingGPU{}
	for _, h := range nodes {
		for _, g := range h.History {
			g.Faults = slices.DeleteFunc(slices.Clone(g.Faults), PastFault.isWarning)
			gpu := FailingGPU{Node: h.Node, PCI: g.PCI, ID: g.ID, Faults: len(g.Faults)}
			if len(g.Faults) > 0 {
				gpu.Last = slices.MaxFunc(g.Faults, func(a, b PastFault) int { return a.Time.Compare(b.Time) })
			}
			gpus = append(gpus, gpu)
		}
	}
	slices.SortStableFunc(gpus, func(a, b FailingGPU) int { return cmp.Compare(b.Faults, a.Faults) })
	return gpus
}

func (h *Health) isAllWell() bool { return len(h.Faults)+len(h.KeepFailing)+len(h.Phases) == 0 }
