package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Profile is everything about a node except its name, its memory and its GPUs' ids.
type Profile struct {
	// GPUMemoryMiB is copied from [gres.Node].
	GPUMemoryMiB int

	packed      []byte
	deviceFiles unique.Handle[string]

	// These are hashes. Two answers of one node must have the same fingerprint.
	fingerprint, gresLines, links, addresses uint64
	// wholeGPUs counts a divided GPU once.
	wholeGPUs int
	// completeness is higher for a node with more GPUs, fewer warnings, and more links, ports and lanes.
	completeness [5]int
	// releaseUnknown is set if the node has the finding of that name.
	releaseUnknown bool

	nodeLine string
	// models is the GPU models on the bus; cpus and gpus tell the kinds with those models apart.
	models, cpus, gpus                string
	modes, drivers, libraries, memory string
	// These are "" if the record lacks them.
	cards, ports, lanes, vbios string
	warnings                   []string
}

func newProfile(n *gres.Node) *Profile {
	p := &Profile{GPUMemoryMiB: n.GPUMemoryMiB, nodeLine: slurmconf.NodeLine("", n.Slurm)}
	var links strings.Builder
	var models, types, modes, memory, drivers, libraries []string
	linkCount := 0
	for _, g := range n.GPUs {
		types, memory = append(types, g.DefaultType()), append(memory, strconv.Itoa(wording.GiB(g.MemoryMiB))+" GiB")
		if g.Partition != nil {
			modes = append(modes, strings.TrimSuffix(g.Partition.Mode+"/"+g.Partition.MemoryMode, "/"))
		}
		for _, count := range g.Links {
			links.WriteString(strconv.Itoa(count))
			links.WriteByte(',')
			linkCount += count
		}
	}
	for _, g := range n.All() {
		if g.Omitted == "" || g.Omitted.Failed() || g.Omitted == gres.OmitNoInstances {
			models = append(models, g.Model)
		}
	}
	if len(n.GPUs) > 0 { // A GPU without a driver is named from its id alone, which may differ.
		models = models[:len(n.GPUs)]
	}
	for _, d := range n.Drivers {
		drivers = append(drivers, d.String())
	}
	for _, l := range n.Libraries {
		libraries = append(libraries, l.String())
	}
	for _, f := range n.Findings {
		p.releaseUnknown = p.releaseUnknown || f.Code == codes.ReleaseUnknown
		if f.Severity != gres.Info {
			p.warnings = append(p.warnings, wording.Printable(string(f.Severity)+": "+f.Summary()))
		}
	}
	slices.Sort(types)
	addresses := gres.Addresses(n.GPUs)
	p.gresLines, p.links, p.addresses = hash(gresLines(n)), hash(links.String()), hash(strings.Join(addresses, ","))
	p.gpus = cmp.Or(wording.Tally(types), "no GPUs")
	p.models, p.modes, p.memory = distinct(models), distinct(modes), distinct(memory)
	p.drivers, p.libraries = distinct(drivers), distinct(libraries)
	p.cpus = fmt.Sprintf("%d×%d cores, %d CPUs", n.CPU.Sockets, n.CPU.CoresPerSocket, n.CPU.CPUs)
	p.fingerprint = hash(fmt.Sprintln(p.nodeLine, p.gresLines, p.links, p.addresses, p.models, p.cpus, p.gpus, p.modes, p.memory,
		p.drivers, p.libraries, p.warnings))
	p.cards, p.ports, p.lanes, p.vbios = cardsOf(n), tally(portsOf(n)), valuesOf(lanesOf(n)), valuesOf(vbiosOf(n))
	p.wholeGPUs = len(addresses)
	p.completeness = [5]int{p.wholeGPUs, -len(p.warnings), linkCount, bandwidth(n), laneCount(n)}
	return p
}

// HasGPUs reports whether the node has a GPU for Slurm.
func (p *Profile) HasGPUs() bool { return p.wholeGPUs > 0 }

// size is about the bytes that the profile keeps alive.
func (p *Profile) size() int {
	const fixed = 512
	size := fixed + len(p.packed) + len(p.deviceFiles.Value())
	for _, text := range p.texts() {
		size += len(*text)
	}
	return size
}

func (p *Profile) texts() []*string {
	texts := []*string{&p.nodeLine, &p.models, &p.cpus, &p.gpus, &p.modes, &p.drivers, &p.libraries, &p.memory, &p.cards, &p.ports,
		&p.lanes, &p.vbios}
	for i := range p.warnings {
		texts = append(texts, &p.warnings[i])
	}
	return texts
}

func gresLines(n *gres.Node) string {
	var lines strings.Builder
	for _, r := range slurmconf.Records(n) {
		lines.WriteString(r.String() + "\n")
	}
	return lines.String()
}

// distinct lists each item once. The result is a copy, so that it keeps no record's text alive.
func distinct(items []string) string {
	slices.Sort(items)
	return cmp.Or(strings.Clone(wording.Printable(strings.Join(slices.Compact(items), ", "))), "none")
}
