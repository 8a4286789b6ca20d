// Package verify compares, inside a job, the GPUs that Slurm gave with those that the runtime will use,
// and warns of placements that may make a rank slow.
package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Result is the GPUs that the job was given, those that the runtime will use, and the findings about them.
type Result struct {
	Given     []gres.GPU     `json:"given"`
	Visible   []gres.GPU     `json:"visible"`
	Placement Placement      `json:"placement"`
	Findings  []gres.Finding `json:"findings"`
	// Predicted is set if Visible comes from the environment's variables, because a runtime could not be asked.
	Predicted bool `json:"predicted"`
	// Notes say that there is no runtime to ask. That is nothing wrong with the job, so Findings stays empty.
	Notes []gres.Finding `json:"notes"`
	// Libraries are the paths of the runtimes that were asked.
	Libraries []string `json:"libraries"`
	Copies    []Copy   `json:"copies"`
}

// Task is a process in a job.
type Task struct {
	Env  jobenv.Env
	Rank jobenv.Rank
	// CPUs are those that it may run on.
	CPUs []int
	// Node is the node as the task sees it. Confined is set if that may not be all of it.
	Node     *gres.Node
	Layout   layout.Layout
	Confined bool
	// Published is the node as the hook saw it. It has no GPUs if there is no hook.
	Published *gres.Node
	// Listed is gres.conf's GPUs in Slurm's order.
	Listed  []slurmconf.Record
	Runtime Runtime

	devices listed.GPUs
}

// ErrNoJob means that there is nothing to verify.
var ErrNoJob = errors.New("not inside a Slurm job; run `srun --gpus=2 gresgen verify`")

// Job judges a task.
func Job(t Task) (Result, error) {
	env, records := t.Env, t.Listed
	all := t.Node.All()
	t.devices = listed.Number(all, records)
	indexes, err := t.devices.OfTask(env, all)
	if err != nil {
		return Result{}, err
	}
	r := Result{Given: []gres.GPU{}, Visible: []gres.GPU{}, Findings: []gres.Finding{},
		Notes: []gres.Finding{}, Libraries: []string{}, Copies: []Copy{}}
	for _, index := range indexes {
		if index >= len(records) {
			message := fmt.Sprintf("the job was given GPU %d, but gres.conf lists only %s", index, wording.Count(len(records), "GPU"))
			r.fail(codes.JobGPUUnknown, "", message, "restart slurmd if gres.conf has changed")
		} else if g, found := t.devices[index]; found {
			r.Given = append(r.Given, g)
		} else {
			message := fmt.Sprintf("the job cannot use its GPU %d (%s)", index, cmp.Or(wording.List(records[index].Files), "unknown"))
			r.fail(codes.JobGPUUnusable, "", message, "run `gresgen check` on the node")
		}
	}
	var devices []gres.GPU
	for _, vendor := range vendors.All {
		// A program for the job's GPUs does not use the other vendor's runtime.
		if len(r.Given) == 0 || slices.ContainsFunc(r.Given, func(g gres.GPU) bool { return string(g.Vendor) == vendor.Name }) {
			devices = append(devices, env.Visible(all, vendor)...)
		}
	}
	predicted := jobenv.Distinct(devices)
	// It is correct for a rank to see only its share of the job's GPUs.
	hasShare := t.hasShare(t.indexesOf(r.Given), t.indexesOf(predicted))
	narrowed, expected := hasShare || isBound(env), r.Given
	if narrowed && len(predicted) > 0 {
		expected = predicted
	}
	r.askRuntimes(t, predicted)
	if !hasShare || t.Rank.Count < 2*len(r.Given) { // Otherwise ranks divide a card's tiles.
		r.checkTiles(env, devices, narrowed)
	}
	r.compare(expected)
	if len(indexes) == 0 {
		r.fail(codes.JobNoGPUs, "", "the job was given no GPU", "ask for some, as in `srun --gpus=2 gresgen verify`")
	}
	r.checkCUDAOrder(env, all)
	r.checkPlacement(t)
	return r, nil
}

func (r *Result) fail(code, device, message, remedy string) {
	r.Findings = append(r.Findings, gres.Finding{Severity: gres.Error, Code: code, Device: device, Message: message, Remedy: remedy})
}

// compare holds Visible against the job's GPUs, and against those that the rank should see.
func (r *Result) compare(expected []gres.GPU) {
	const remedy = "run `gresgen check` on the node, and make sure that the job does not set *_VISIBLE_DEVICES itself"
	for _, g := range r.Visible {
		if jobenv.Count(r.Given, g) == 0 {
			message := "the runtime will use " + cmp.Or(wording.List(g.Files), "a GPU") + ", which the job was not given"
			r.fail(codes.JobGPUForeign, g.PCI, message, remedy)
		}
	}
	seesMIG := slices.ContainsFunc(r.Visible, func(g gres.GPU) bool { return g.MIG != nil })
	for _, g := range r.Given {
		message := "the job was given " + wording.List(g.Files) + ", which the runtime will not use"
		switch {
		case jobenv.Count(expected, g) == 0 || jobenv.Count(r.Visible, g) > 0:
		case seesMIG && !r.Predicted:
			r.fail(codes.JobGPUUnusable, g.PCI, message+", since CUDA shows a process only one MIG instance",
				"start a rank for each instance, and "+execRemedy)
		default:
			r.fail(codes.JobGPUUnusable, g.PCI, message, remedy)
		}
	}
}

func (r *Result) checkCUDAOrder(env jobenv.Env, all []gres.GPU) {
	v, models := vendors.NVIDIA, map[string]bool{}
	for _, g := range all {
		if g.Vendor == gres.NVIDIA && g.RuntimeIndex >= 0 {
			models[g.DeviceID] = true
		}
	}
	if len(models) > 1 && env.Get(v.OrderVariable) != v.BusOrder {
		r.warn(codes.CUDAOrder, "the node has different GPU models, and CUDA numbers the fastest first, so it may use other GPUs",
			"export "+v.OrderVariable+"="+v.BusOrder)
	}
}

// checkTiles finds a job whose runtime counts tiles, while Slurm's indexes count cards.
func (r *Result) checkTiles(env jobenv.Env, devices []gres.GPU, narrowed bool) {
	cards := r.Given
	if narrowed {
		cards = r.Visible
	}
	for _, g := range cards {
		v := vendors.Named(g.Vendor)
		if tiles := env.Tiles(g); tiles > 1 && jobenv.Count(devices, g) < tiles {
			message := fmt.Sprintf("Slurm set %s=%s to select whole cards, but the runtime counts tiles (%d per card)",
				v.Variable, env.Get(v.Variable), tiles)
			r.fail(codes.Tiles, "", message, "export "+v.TileVariable+"="+v.WholeCards)
			return
		}
	}
}

// isBound reports whether the task is meant to see only some of the step's GPUs.
func isBound(env jobenv.Env) bool {
	return env.GPUBinding().Kind != "" && env.Get("SLURM_STEP_GPUS") != ""
}
