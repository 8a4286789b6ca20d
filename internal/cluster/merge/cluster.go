// Package merge collects many nodes' answers, and turns them into one report or configuration.
package merge

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// maxHeldMiB bounds what is kept of the nodes. The garbage collector needs as much again.
const (
	maxHeldMiB  = 320
	maxProblems = 10000
)

// Cluster collects nodes. Equal ones share a profile, so that it needs little memory for each.
type Cluster struct {
	// Options apply to snapshots.
	Options detect.Options
	// Declared, if not nil, is the slurm.conf that each node follows.
	Declared map[string]*gres.Declared
	// Names gives Slurm's name for a node that may have answered under its host name.
	Names map[string]string

	// Problems names each record that could not be used.
	Problems []gres.Finding
	// Records counts them all, good or bad.
	Records int
	// Count is the number of nodes that have sent any record so far; it is safe to read during Read.
	Count atomic.Int64

	members  map[string]*Member
	healths  map[string]*health
	profiles sync.Map // from a hash of the record to its *Profile
	texts    sync.Map // from each text of a profile to its one copy
	held     atomic.Int64
	noise    noise
}

// Member is a node that has answered.
type Member struct {
	Name string
	// RealMemory is MemoryMiB less a margin.
	MemoryMiB, RealMemory int
	// Release is that of the node's Slurm, as the node has told it, or "".
	Release gres.Release
	*Profile

	at       gres.Position
	identity uint64 // a hash of the GPUs' own ids
	// mistakes are what the node has found wrong with its own copy of Slurm's files.
	mistakes []gres.Finding
}

// Node returns a copy of the member's record, without its GPUs' ids.
func (m *Member) Node() *gres.Node {
	n := m.unpack()
	n.Name, n.MemoryMiB, n.Slurm.RealMemory = m.Name, m.MemoryMiB, m.RealMemory
	return n
}

// Read adds the nodes of one input. It fails only if reading does, or past a limit.
func (c *Cluster) Read(ctx context.Context, name string, r io.Reader) error {
	if c.members == nil {
		c.members, c.healths = map[string]*Member{}, map[string]*health{}
	}
	// Records are decoded side by side, and taken in the order of the input.
	queue := make(chan chan outcome, 4*runtime.GOMAXPROCS(0))
	var err error
	go func() {
		defer close(queue)
		err = answers.Split(name, boundedReader{r, c}, answers.Sink{
			Record: func(rec answers.Record) {
				c.held.Add(c.noise.answered(rec))
				done := make(chan outcome, 1)
				queue <- done
				go func() { done <- c.decode(ctx, rec) }()
			},
			Skipped: func(line answers.Skipped) { c.held.Add(c.noise.add(line)) },
		})
	}()
	for done := range queue {
		c.Records++
		switch o := <-done; {
		case o.member != nil:
			c.add(o.member)
		case o.health != nil:
			c.addHealth(o.health)
		default:
			c.problem(o.problem)
		}
	}
	return err
}

// EndInput frees the tables that find equal nodes. The garbage collector would search them again and again.
func (c *Cluster) EndInput() {
	c.profiles.Clear()
	c.texts.Clear()
}

// boundedReader ends the input once the cluster holds too much.
type boundedReader struct {
	io.Reader
	cluster *Cluster
}

func (b boundedReader) Read(p []byte) (int, error) {
	if b.cluster.held.Load() > maxHeldMiB<<20 {
		return 0, fmt.Errorf("the first %d nodes take more than the limit of %d MiB; split the cluster into parts",
			b.cluster.Count.Load(), maxHeldMiB)
	}
	return b.Reader.Read(p)
}

func (c *Cluster) problem(f gres.Finding) {
	switch {
	case len(c.Problems) < maxProblems:
		c.Problems = append(c.Problems, f)
	case len(c.Problems) == maxProblems:
		c.Problems = append(c.Problems,
			gres.Finding{Severity: gres.Error, Code: codes.RecordBad, Message: "there are more bad records, which are not listed"})
	}
}

func (c *Cluster) add(m *Member) {
	const memberBytes, findingBytes = 256, 512
	first := c.members[m.Name]
	switch {
	case first == nil:
		c.count(m.Name)
		c.members[m.Name] = m
		c.held.Add(int64(memberBytes + findingBytes*len(m.mistakes)))
	case first.fingerprint != m.fingerprint || first.MemoryMiB != m.MemoryMiB || first.identity != m.identity:
		c.contradiction(m.Name, first.at, m.at)
	}
}

func (c *Cluster) count(name string) {
	if !c.hasAnswered(name) {
		c.Count.Add(1)
	}
}

func (c *Cluster) hasAnswered(name string) bool {
	return c.members[name] != nil || c.healths[name] != nil
}

func (c *Cluster) contradiction(name string, first, second gres.Position) {
	c.problem(gres.Finding{Severity: gres.Error, Code: codes.RecordTwice, Position: second,
		Message: fmt.Sprintf("a second record of %s differs from the one at %s, which is used", name, first),
		Remedy:  "remove the older record, or give the machines names of their own"})
}

// HasHardware reports whether any node has sent a record of its hardware, and not only of its health.
func (c *Cluster) HasHardware() bool { return len(c.members) > 0 }

// Members returns the nodes in Slurm's order of names.
func (c *Cluster) Members() []*Member {
	return slices.SortedFunc(maps.Values(c.members), byName)
}

// Silent returns the declared nodes that sent no record of their hardware, with and without declared GPUs.
func (c *Cluster) Silent(declared map[string]*gres.Declared) (withGPUs, without []string) {
	for name, d := range declared {
		switch {
		case c.members[name] != nil:
		case gres.Total(d.Gres, "gpu") > 0:
			withGPUs = append(withGPUs, name)
		default:
			without = append(without, name)
		}
	}
	return withGPUs, without
}
