package signal

import (
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

// Blame decides which processes and memory on a GPU were left by a finished job. The zero value blames any job.
type Blame struct {
	// ID and SLUID name the job's cgroup: the first up to Slurm 25.11, and then the second.
	ID    string `json:"id,omitempty"`
	SLUID string `json:"sluid,omitempty"`
	// Started is in clock ticks since the boot, or 0 if unknown.
	Started uint64 `json:"started,omitempty"`
	// Shared is set if other jobs may share the GPU, through shards or mps.
	Shared bool `json:"shared,omitempty"`
	// Before holds, by address, the bytes that were in use before the job, and belonged to no process.
	Before map[string]int `json:"before,omitempty"`
}

// services are the names of root's processes that are taken to be older than a job whose start is unknown.
var services = []string{"nvidia-cuda-mps", "nv-hostengine", "nvidia-persiste", "rdcd", "Xorg"}

// isJobs reports whether a running process belongs to the job. Note that a user can fake a process's name and environment.
func (b Blame) isJobs(processes process.Table, p process.Info) bool {
	cgroup := jobenv.Cgroup(processes, p.PID)
	id, byID := strings.CutPrefix(cgroup, "job_")
	switch {
	case cgroup != "" && b.ID == "":
		return true
	case byID:
		return id == b.ID
	case cgroup != "" && b.SLUID != "":
		return cgroup == b.SLUID
	}
	// Without the job's cgroup, a process is the job's unless there is evidence that it is not.
	parent, _ := processes.Lookup(p.Parent)
	isMPSServer := p.Parent != 0 && parent.Name == "nvidia-cuda-mps" && processes.IsRoots(parent.PID)
	isOlder := p.Started < b.Started || b.Started == 0 && slices.Contains(services, p.Name) && processes.IsRoots(p.PID)
	// The epilog runs in slurmd's service, as does what a job starts where Slurm makes no cgroups.
	service := processes.Service(p.PID)
	inOtherService := service != "" && service != "slurmd.service" && service != processes.Service(process.Self)
	return !b.Shared && !isOlder && !isMPSServer && !inOtherService
}

// Leftovers returns what the job has left on a GPU.
func (b Blame) Leftovers(processes process.Table, use detect.Use) []gres.Finding {
	var findings []gres.Finding
	pci, name := use.GPU.PCI, render.FileName(use.GPU)
	for _, pid := range slices.Sorted(maps.Keys(use.Processes)) {
		size := wording.Size(use.Processes[pid])
		switch p, runs := processes.Lookup(pid); {
		case runs && b.isJobs(processes, p):
			findings = append(findings, finding(gres.Error, codes.ProcessLeft, pci, "end the process",
				"pid %d still holds %s on %s", pid, size, name))
		case !runs && !b.Shared:
			findings = append(findings, finding(gres.Error, codes.ProcessLeft, pci, "reset the GPU",
				"pid %d is gone, and still holds %s on %s", pid, size, name))
		}
	}
	// An idle GPU has up to some hundred MiB in use, and each process has about as much that the driver does not attribute to it.
	usual := max(1<<30, use.GPU.MemoryMiB<<20/50) + len(use.Processes)<<30
	if stranded := use.Unowned() - b.Before[pci]; stranded > usual && !b.Shared && findings == nil {
		findings = append(findings, finding(gres.Error, codes.MemoryLeft, pci, "reset the GPU",
			"%s are in use on %s, and belong to no process", wording.Size(stranded), name))
	}
	return findings
}
