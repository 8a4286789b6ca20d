package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Report is the outcome of a pass. Among its findings, an error is a fault that has been seen often enough.
type Report struct {
	Node     *gres.Node
	Findings []gres.Finding
	detect.Readings
	// Events counts what the kernel has logged in this boot.
	Events  []kmsg.Tally
	History History
	// Jobs are those that hold GPUs now, and those whose epilog is checking theirs.
	Jobs              []jobs.Job
	Expected, Present int
	// Watched holds the PCI address of each GPU that is expected or present.
	Watched []string
	// Suspect is set while a fault awaits another sighting.
	Suspect bool
	// Blind is set if the pass could not read the hardware at all.
	Blind  bool
	Status phase.Status
	Action phase.Outcome
	Time   time.Time

	seen *observation
	// needsSecondCount is set while the node's drain may yet be withdrawn.
	needsSecondCount bool
}

// Presence says how many GPUs there are, and how many there should be.
func (r Report) Presence() string {
	switch {
	case r.Expected == 0:
		return fmt.Sprintf("GPUs present: %d, and none recorded or declared", r.Present)
	case r.Present > r.Expected && r.Node.GPUs[0].Mode() != "SPX":
		return fmt.Sprintf("the node has %d %s partitions, but %d GPUs are expected", r.Present, r.Node.GPUs[0].Mode(), r.Expected)
	case r.Present > r.Expected:
		return fmt.Sprintf("the node has %d GPUs, but only %d are expected", r.Present, r.Expected)
	}
	return fmt.Sprintf("%d of %d expected GPUs present", r.Present, r.Expected)
}

func (m *Monitor) report(o *observation) Report {
	expected := o.Expected()
	r := Report{
		Node: o.Node, Findings: slices.Concat(o.Findings, o.troubles), Readings: o.Vitals, Events: o.Events, Jobs: m.readJobs(),
		Present: len(o.Node.GPUs), Expected: len(expected), Watched: gres.Addresses(slices.Concat(expected, o.Node.GPUs)),
		Blind: o.Blind(), Time: o.Time, seen: o,
	}
	if o.Accepted == nil {
		r.Expected = max(r.Expected, o.Declared)
	}
	return r
}

func (m *Monitor) readJobs() (found []jobs.Job) {
	m.jobs.RunDir, m.jobs.Processes = m.RunDir, m.Processes
	registry, err := m.jobs.Read()
	if err != nil { // Only root can read it.
		return nil
	}
	for _, job := range registry.Jobs {
		if job.HoldsGPUs() || job.CheckUntil > jobs.Now().Uptime {
			found = append(found, *job)
		}
	}
	return found
}

// ErrorsOf returns the findings that are faults.
func ErrorsOf(findings []gres.Finding) []gres.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f gres.Finding) bool { return f.Severity != gres.Error })
}
