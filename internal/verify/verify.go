// Package verify compares, inside a job, the GPUs that Slurm gave with those that the runtime will use.
package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/job"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Result is the two lists of GPUs, and what is wrong between them.
type Result struct {
	Given    []gres.GPU     `json:"given"`
	Visible  []gres.GPU     `json:"visible"`
	Findings []gres.Finding `json:"findings"`
}

// ErrNoJob means that there is nothing to verify.
var ErrNoJob = errors.New("not inside a Slurm job; run `srun --gpus=2 gresgen verify`")

// Job judges the job that env describes. n is the node as the job sees it, and listed is gres.conf's GPUs in Slurm's order.
func Job(env job.Env, n *gres.Node, listed []slurmconf.Record) (Result, error) {
	indexes, err := env.Given()
	if err != nil {
		return Result{}, fmt.Errorf("SLURM_STEP_GPUS or SLURM_JOB_GPUS: %w", err)
	}
	r := Result{Given: []gres.GPU{}, Visible: []gres.GPU{}, Findings: []gres.Finding{}}
	all := n.All()
	for _, index := range indexes {
		if index >= len(listed) {
			r.fail(codes.JobGPUUnknown, "", fmt.Sprintf("the job has GPU %d, and gres.conf lists %d", index, len(listed)), "restart slurmd if gres.conf has changed")
		} else if i := slices.IndexFunc(all, listed[index].Names); i >= 0 {
			r.Given = append(r.Given, all[i])
		} else {
			r.fail(codes.JobGPUUnusable, "", fmt.Sprintf("the job cannot use its GPU %d (%s)", index, cmp.Or(wording.List(listed[index].Files), "unknown")), "run `gresgen check` on the node")
		}
	}
	var devices []gres.GPU
	for _, vendor := range vendors.All {
		// A program for the job's GPUs does not use the other vendor's runtime.
		if len(r.Given) == 0 || slices.ContainsFunc(r.Given, func(g gres.GPU) bool { return string(g.Vendor) == vendor.Name }) {
			devices = append(devices, env.Visible(all, vendor)...)
		}
	}
	r.Visible = append(r.Visible, job.Distinct(devices)...)
	r.checkTiles(env, devices)
	r.compare(env)
	if len(indexes) == 0 {
		r.fail(codes.JobNoGPUs, "", "the job was given no GPU", "ask for some, as in `srun --gpus=2 gresgen verify`")
	}
	r.checkCUDAOrder(env, all)
	return r, nil
}

func (r *Result) fail(code, device, message, remedy string) {
	r.Findings = append(r.Findings, gres.Finding{Severity: gres.Error, Code: code, Device: device, Message: message, Remedy: remedy})
}

func (r *Result) compare(env job.Env) {
	const remedy = "run `gresgen check` on the node, and see that the job does not set *_VISIBLE_DEVICES itself"
	for _, g := range r.Visible {
		if job.Count(r.Given, g) == 0 {
			r.fail(codes.JobGPUForeign, g.PCI, "the runtime will use "+wording.List(g.Files)+", which the job was not given", remedy)
		}
	}
	if isBound(env) && len(r.Visible) > 0 {
		return
	}
	for _, g := range r.Given {
		if job.Count(r.Visible, g) == 0 {
			r.fail(codes.JobGPUUnusable, g.PCI, "the job was given "+wording.List(g.Files)+", which the runtime will not use", remedy)
		}
	}
}

func (r *Result) checkCUDAOrder(env job.Env, all []gres.GPU) {
	models := map[string]bool{}
	for _, g := range all {
		if g.Vendor == gres.NVIDIA && g.RuntimeIndex >= 0 {
			models[g.DeviceID] = true
		}
	}
	if len(models) > 1 && env.Get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" {
		r.Findings = append(r.Findings, gres.Finding{Severity: gres.Warning, Code: codes.CUDAOrder,
			Message: "the cards differ, and CUDA counts the fastest first, so it may use others than these", Remedy: "export CUDA_DEVICE_ORDER=PCI_BUS_ID"})
	}
}

// checkTiles finds a job whose runtime counts tiles, while Slurm's indexes count cards.
func (r *Result) checkTiles(env job.Env, devices []gres.GPU) {
	cards := r.Given
	if isBound(env) {
		cards = r.Visible
	}
	for _, g := range cards {
		v := vendors.Named(g.Vendor)
		if tiles := env.Tiles(g); tiles > 1 && job.Count(devices, g) < tiles {
			r.fail(codes.Tiles, "", fmt.Sprintf("the runtime takes %s=%s for tiles, of which each card has %d, and Slurm means whole cards", v.Variable, env.Get(v.Variable), tiles),
				"export "+v.TileVariable+"="+v.WholeCards)
			return
		}
	}
}

// isBound reports whether the task is meant to see only some of the step's GPUs.
func isBound(env job.Env) bool {
	binding := cmp.Or(env.Get("SLURM_GPU_BIND"), env.Get("SLURM_TRES_BIND"), env.Get("SLURM_GPUS_PER_TASK"), env.Get("SLURM_NTASKS_PER_GPU"))
	return binding != "" && !strings.HasSuffix(binding, "none") && env.Get("SLURM_STEP_GPUS") != ""
}
