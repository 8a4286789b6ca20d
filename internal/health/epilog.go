package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// services hold GPUs on behalf of the whole node.
var services = []string{"nvidia-cuda-mps", "nv-hostengine", "nvidia-persiste", "rdcd", "Xorg"}

func isService(pid int) bool {
	info, found := process.Table{}.Lookup(pid)
	return found && slices.Contains(services, info.Name) && process.Table{}.IsRoots(pid)
}

// blame says whose leftovers count.
type blame struct {
	// job is the one that has ended, or "" to count those of any job.
	job string
	// shared is set if other jobs can be on the same GPU by right.
	shared bool
	// hostMemory is set where the kernel uses GPUs' memory for its own caches.
	hostMemory bool
}

// leftovers returns what is still on a GPU.
func (b blame) leftovers(use detect.Use) []gres.Finding {
	out := verdicts{device: use.GPU.PCI}
	name := filepath.Base(use.GPU.Files[len(use.GPU.Files)-1])
	for _, pid := range slices.Sorted(maps.Keys(use.Processes)) {
		owner := jobenv.JobOf(process.Table{}, pid)
		if isService(pid) || b.job != "" && owner != b.job && (owner != "" || b.shared) {
			continue
		}
		if _, runs := (process.Table{}).Lookup(pid); runs {
			out.add(gres.Error, codes.ProcessLeft, "end the process", "pid %d still holds %d bytes on %s", pid, use.Processes[pid], name)
		} else {
			out.add(gres.Error, codes.ProcessLeft, "reset the GPU", "pid %d is gone, and still holds %d bytes on %s", pid, use.Processes[pid], name)
		}
	}
	// An idle GPU has up to some hundred MiB in use.
	idle := max(1<<30, use.GPU.MemoryMiB<<20/50)
	if use.Bytes > idle && len(use.Processes) == 0 && use.Err == nil && !b.shared && !b.hostMemory && !use.GPU.Integrated {
		out.add(gres.Error, codes.MemoryLeft, "reset the GPU", "%d bytes are in use on %s, and no process has them", use.Bytes, name)
	}
	return out.findings
}

// readLeftovers looks again at the GPUs on which a job has left something.
func (m *Monitor) readLeftovers(ctx context.Context, o *observation, s *state) {
	o.idle = map[string]bool{}
	for _, f := range s.Faults {
		if codes.Table[f.Code].Source != codes.FromProcesses {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, m.Timeout)
		uses, err := detect.ReadUse(bounded, m.Machine, o.result, gres.At(o.now.GPUs, f.Device))
		cancel()
		b := blame{hostMemory: o.fragment != nil && o.fragment.GPUMemoryMiB > 0}
		o.idle[f.Device] = err == nil && !slices.ContainsFunc(uses, func(use detect.Use) bool { return use.Err != nil || b.leftovers(use) != nil })
	}
}

// Aftermath is what a job has left behind, and what was done about it.
type Aftermath struct {
	Node     string
	Findings []gres.Finding
	Action   Action
}

// jobsGPUs returns the GPUs that the environment of a prolog or an epilog names.
func (m *Monitor) jobsGPUs(ctx context.Context, env jobenv.Env) (*observation, []gres.GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	o := &observation{evidence: evidence{fragment: m.RunDir.InUse(nil), policy: m.Options.Policy}}
	o.result, o.lookErr = m.detectGPUs(ctx, o.fragment)
	o.now = o.result.Node
	m.observeSite(ctx, o)
	indexes, err := env.Given()
	if err != nil {
		return o, nil, inspect.InputError{Err: fmt.Errorf("SLURM_JOB_GPUS: %w", err)}
	}
	records, err := listed.Records(env, inspect.View{Result: o.result, Site: o.here}, "", m.RunDir)
	all := o.now.All()
	var gpus []gres.GPU
	for _, index := range indexes {
		// A GPU that is gone is for health to report.
		if index < len(records) {
			if i := slices.IndexFunc(all, records[index].Names); i >= 0 {
				gpus = append(gpus, all[i])
			}
		}
	}
	return o, gpus, cmp.Or(o.lookErr, err)
}

// Prolog notes which GPUs a job holds, for the metrics.
func (m *Monitor) Prolog(ctx context.Context, env jobenv.Env) error {
	if env.Get("SLURM_JOB_GPUS") == "" {
		return nil
	}
	m.Options.Source = detect.Kernel // The device files are all that is needed.
	_, gpus, err := m.jobsGPUs(ctx, env)
	if err != nil {
		return err
	}
	return m.RunDir.NoteJob(ctx, env.Get("SLURM_JOB_ID"), gpus)
}

// Epilog waits for a finished job's processes and memory to leave its GPUs. If they do not, it drains as the rules allow.
func (m *Monitor) Epilog(ctx context.Context, env jobenv.Env) (Aftermath, error) {
	id := env.Get("SLURM_JOB_ID")
	m.RunDir.ForgetJob(id)
	if env.Get("SLURM_JOB_GPUS") == "" {
		return Aftermath{}, nil
	}
	m.rest.wanted = true
	for giveUp := time.Now().Add(m.EpilogWait); ; time.Sleep(min(200*time.Millisecond, time.Until(giveUp))) {
		o, gpus, err := m.jobsGPUs(ctx, env)
		if err != nil {
			return Aftermath{}, err
		}
		after := Aftermath{Node: o.now.Name}
		after.Findings, err = m.findLeftovers(ctx, o, gpus, id)
		switch {
		case err != nil || !gres.HasError(after.Findings):
			return after, err
		case time.Now().Before(giveUp):
			continue
		}
		faults := slices.DeleteFunc(slices.Clone(after.Findings), func(f gres.Finding) bool { return f.Severity != gres.Error })
		after.Findings = append(after.Findings, m.withState(ctx, func(s *state, save func()) {
			after.Action = drainer{m.Controller, m.Config, s, o.name(m.Slurm), save}.drain(ctx, faults, o)
		})...)
		return after, nil
	}
}

func (m *Monitor) findLeftovers(ctx context.Context, o *observation, gpus []gres.GPU, id string) ([]gres.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	b := blame{job: id}
	fragment := cmp.Or(o.fragment, &gres.Node{})
	b.hostMemory = fragment.GPUMemoryMiB > 0
	for _, r := range slices.Concat(cmp.Or(o.here.Declared, fragment.Declared, &gres.Declared{}).Gres, fragment.Slurm.Gres) {
		b.shared = b.shared || r.Name == "shard" || r.Name == "mps"
	}
	uses, err := detect.ReadUse(ctx, m.Machine, o.result, gpus)
	var findings []gres.Finding
	for _, use := range uses {
		findings = append(findings, b.leftovers(use)...)
		if use.Err != nil {
			findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.Unreadable, Device: use.GPU.PCI, Message: "cannot tell what is left on the GPU: " + use.Err.Error()})
		}
	}
	return findings, err
}
