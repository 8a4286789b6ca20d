// Package verify compares, inside a job, the GPUs that Slurm gave with those that the runtime will use.
package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Env looks up an environment variable, as os.LookupEnv does.
type Env func(name string) (value string, isSet bool)

func (env Env) get(name string) string {
	value, _ := env(name)
	return value
}

// given returns Slurm's indexes of the job's GPUs. A step's own list replaces that of the batch script around it.
func (env Env) given() ([]int, error) {
	return ranges.Parse(cmp.Or(env.get("SLURM_STEP_GPUS"), env.get("SLURM_JOB_GPUS")))
}

// Presumed stands in for a gres.conf that lists no GPU, as under AutoDetect: Slurm's order is taken to be the runtime's.
// A confined job sees only its own GPUs, so those are taken to be the ones at its indexes.
func Presumed(env Env, n *gres.Node, confined bool) []slurmconf.Record {
	records := slurmconf.Records(n)[:len(n.GPUs)]
	indexes, _ := env.given() // Job reports the error.
	if !confined || len(indexes) == 0 {
		return records
	}
	spread := make([]slurmconf.Record, slices.Max(indexes)+1)
	for i := range min(len(indexes), len(records)) {
		spread[indexes[i]] = records[i]
	}
	return spread
}

// Result is the two lists of GPUs, and what is wrong between them.
type Result struct {
	Given    []gres.GPU     `json:"given"`
	Visible  []gres.GPU     `json:"visible"`
	Findings []gres.Finding `json:"findings"`
}

// ErrNoJob means that there is nothing to verify.
var ErrNoJob = errors.New("not inside a Slurm job; run `srun --gpus=2 gresgen verify`")

// Job judges the job that env describes. n is the node as the job sees it, and listed is gres.conf's GPUs in Slurm's order.
func Job(env Env, n *gres.Node, listed []slurmconf.Record) (Result, error) {
	indexes, err := env.given()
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
	for _, vendor := range vendors.All {
		// A program for the job's GPUs does not use the other vendor's runtime.
		if len(r.Given) == 0 || slices.ContainsFunc(r.Given, func(g gres.GPU) bool { return string(g.Vendor) == vendor.Name }) {
			r.Visible = append(r.Visible, visible(env, all, vendor)...)
		}
	}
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

// visible applies each variable in turn, as the vendor's runtime does.
func visible(env Env, all []gres.GPU, vendor vendors.Vendor) []gres.GPU {
	gpus := slices.DeleteFunc(slices.Clone(all), func(g gres.GPU) bool { return string(g.Vendor) != vendor.Name || g.RuntimeIndex < 0 })
	slices.SortFunc(gpus, func(a, b gres.GPU) int { return cmp.Compare(a.RuntimeIndex, b.RuntimeIndex) })
	variables := []string{vendor.Variable}
	for i, name := range vendor.Overlays {
		if env.get(name) != "" || i == len(vendor.Overlays)-1 {
			variables = append(variables, name)
			break
		}
	}
	for _, name := range variables {
		if value, isSet := env(name); isSet {
			gpus = pick(gpus, value)
		}
	}
	return gpus
}

// pick takes indexes and UUIDs up to the first that names no GPU.
func pick(gpus []gres.GPU, list string) []gres.GPU {
	var chosen []gres.GPU
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		item = strings.TrimSpace(item)
		i, err := strconv.Atoi(item)
		if err != nil {
			i = slices.IndexFunc(gpus, func(g gres.GPU) bool {
				id := strings.ToLower(g.UniqueID)
				return len(item) > len("gpu-") && (strings.HasPrefix(id, item) || strings.HasPrefix("gpu-"+id, item))
			})
		}
		if i < 0 || i >= len(gpus) || has(chosen, gpus[i]) {
			break
		}
		chosen = append(chosen, gpus[i])
	}
	return chosen
}

func has(gpus []gres.GPU, g gres.GPU) bool {
	return slices.ContainsFunc(gpus, func(other gres.GPU) bool { return slices.Equal(other.Files, g.Files) })
}

func (r *Result) compare(env Env) {
	const remedy = "run `gresgen check` on the node, and see that the job does not set *_VISIBLE_DEVICES itself"
	for _, g := range r.Visible {
		if !has(r.Given, g) {
			r.fail(codes.JobGPUForeign, g.PCI, "the runtime will use "+wording.List(g.Files)+", which the job was not given", remedy)
		}
	}
	// A task that is bound to some of the step's GPUs rightly sees only those.
	binding := cmp.Or(env.get("SLURM_GPU_BIND"), env.get("SLURM_TRES_BIND"), env.get("SLURM_GPUS_PER_TASK"), env.get("SLURM_NTASKS_PER_GPU"))
	if binding != "" && !strings.HasSuffix(binding, "none") && len(r.Visible) > 0 && env.get("SLURM_STEP_GPUS") != "" {
		return
	}
	for _, g := range r.Given {
		if !has(r.Visible, g) {
			r.fail(codes.JobGPUUnusable, g.PCI, "the job was given "+wording.List(g.Files)+", which the runtime will not use", remedy)
		}
	}
}

func (r *Result) checkCUDAOrder(env Env, all []gres.GPU) {
	models := map[string]bool{}
	for _, g := range all {
		if g.Vendor == gres.NVIDIA && g.RuntimeIndex >= 0 {
			models[g.DeviceID] = true
		}
	}
	if len(models) > 1 && env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" {
		r.Findings = append(r.Findings, gres.Finding{Severity: gres.Warning, Code: codes.CUDAOrder,
			Message: "the cards differ, and CUDA counts the fastest first, so it may use others than these", Remedy: "export CUDA_DEVICE_ORDER=PCI_BUS_ID"})
	}
}
