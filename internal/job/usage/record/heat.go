package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

const (
	heatName                = "heat.json"
	heatFormat, heatVersion = "gresgen-heat", 1
	// hotJobs is how many jobs in a row make a GPU's heat its own, and not a job's.
	hotJobs = 3
)

// heat is how the heat limit has held the node's GPUs back in their last jobs.
type heat struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// GPUs is by address. It has only those that were held back in their last job.
	GPUs map[string]hotGPU `json:"gpus"`
}

type hotGPU struct {
	// Jobs counts the jobs in a row, the last of which was Run, with Share of its time at the limit.
	Jobs  int     `json:"jobs"`
	Run   string  `json:"run"`
	Share float64 `json:"share"`
}

func (c Config) readHeat() heat {
	var h heat
	data, _ := os.ReadFile(filepath.Join(c.StateDir, heatName)) // Without it, no GPU has been hot.
	if json.Unmarshal(data, &h) != nil || h.GPUs == nil {
		h.GPUs = map[string]hotGPU{}
	}
	return h
}

// take notes a run that has ended. A GPU that had little to do shows nothing either way.
func (h heat) take(run string, gpus []usage.GPU) {
	const worksHard = 0.5
	for _, g := range gpus {
		switch was := h.GPUs[g.PCI]; {
		case g.HeatLimited == nil || was.Run == run:
		case *g.HeatLimited >= usage.HotFrom:
			h.GPUs[g.PCI] = hotGPU{was.Jobs + 1, run, *g.HeatLimited}
		case g.Busy != nil && *g.Busy >= worksHard:
			delete(h.GPUs, g.PCI)
		}
	}
}

func (c Config) noteHeat(run string, gpus []usage.GPU) {
	h := c.readHeat()
	before := maps.Clone(h.GPUs)
	h.take(run, gpus)
	if !maps.Equal(before, h.GPUs) {
		h.Format, h.Version = heatFormat, heatVersion
		data, _ := json.Marshal(h)                                                  // Its numbers are finite.
		_, _ = fileio.Write(c.StateDir, fileio.File{Name: heatName, Content: data}) // At worst the warning comes a job later.
	}
}

// HeatFindings warns of each GPU that heat holds back job after job, while most of the node's others are free.
func (c Config) HeatFindings(gpus []gres.GPU) []gres.Finding {
	return c.readHeat().findings(gres.Addresses(gpus))
}

func (h heat) findings(addresses []string) (findings []gres.Finding) {
	hot := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return h.GPUs[address].Jobs == 0 })
	for _, address := range hot {
		if g := h.GPUs[address]; g.Jobs >= hotJobs && 2*len(hot) <= len(addresses) {
			findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.RunsHot, Device: address,
				Message: fmt.Sprintf("heat has held the GPU back in each of its last %d jobs, in the last for %.0f%% of the time, "+
					"while most of the node's GPUs are free", g.Jobs, 100*g.Share),
				Remedy: "check its cooling; the warning ends with the first busy job that heat does not hold back"})
		}
	}
	return findings
}
