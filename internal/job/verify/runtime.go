package verify

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// Runtime is how to ask CUDA and HIP.
type Runtime struct {
	// Start is nil if no library may be loaded.
	Start gpuruntime.Starter
	// Env is the task's whole environment.
	Env []string
	// Patience is the time for each call of the library.
	Patience time.Duration
	// Deadline, unless it is zero, is the end for all of them.
	Deadline time.Time
}

// Copy is a pattern that was written to a GPU, and came back right.
type Copy struct {
	// Visible is the GPU's index in [Result.Visible].
	Visible int    `json:"visible_index"`
	PCI     string `json:"pci"`
	gpuruntime.Speed
}

// busyWait is how long a rank waits for a GPU that another has in exclusive-process mode.
const busyWait = 10 * time.Second

// askRuntimes fills in Visible, from the runtime of each of the job's vendors. Where that cannot be asked, it takes the prediction.
func (r *Result) askRuntimes(t Task, predicted []gres.GPU) {
	ctx := context.Background()
	if !t.Runtime.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, t.Runtime.Deadline)
		defer cancel()
	}
	for _, v := range vendors.All {
		own, isGiven := detect.OfVendor(predicted, v), len(detect.OfVendor(r.Given, v)) > 0
		if !isGiven || !r.askRuntime(ctx, t, gres.Vendor(v.Name), own) {
			r.Visible = append(r.Visible, own...)
			r.Predicted = r.Predicted || isGiven || len(r.Given) == 0
		}
	}
	if !t.sharesGPUs() { // Ranks that copy at once slow each other down.
		var timed []gpuruntime.Timed
		for _, c := range r.Copies {
			timed = append(timed, gpuruntime.Timed{GPU: r.Visible[c.Visible], Speed: c.Speed})
		}
		r.Findings = append(r.Findings, gpuruntime.Slow(timed)...)
	}
}

// askRuntime reports whether the runtime has answered.
func (r *Result) askRuntime(ctx context.Context, t Task, vendor gres.Vendor, predicted []gres.GPU) bool {
	const onlyPredicted = ", so the runtime's GPUs are only predicted from the job's variables"
	if t.Runtime.Start == nil {
		r.report(gres.Finding{Severity: gres.Info, Code: codes.RuntimeMissing, Message: "source = kernel loads no library" + onlyPredicted})
		return false
	}
	patience := gpuruntime.Patience{Start: t.Runtime.Patience, Copy: t.Runtime.Patience}
	options := gpuruntime.Options{Vendor: vendor, Env: t.Runtime.Env, Patience: patience, AsProgram: true}
	s, failure := t.Runtime.Start(ctx, options)
	if failure != nil && failure.IsNoDevice() && len(predicted) == 0 { // The variables are at fault, and compare says so.
		r.Libraries = append(r.Libraries, failure.Library)
		return true
	}
	if failure != nil {
		finding := failure.StartFinding()
		if failure.IsOurs() {
			finding.Message += onlyPredicted
		}
		r.report(finding)
		return false
	}
	defer s.Close()
	// The job's other GPUs come before those of other jobs, so that doubt about a partition accuses nobody.
	listed := gpuruntime.Identify(vendor, s.Devices(), slices.Concat(predicted, r.Given, t.Node.All()))
	first := len(r.Visible)
	r.Visible, r.Libraries = append(r.Visible, listed...), append(r.Libraries, s.Library())
	r.checkOrder(listed, predicted)
	for _, gpu := range t.toCopy(listed, r.Given) {
		speed, failure := t.copyWhenFree(ctx, s, gpu)
		if failure == nil {
			r.Copies = append(r.Copies, Copy{first + gpu, listed[gpu].PCI, speed})
			continue
		}
		finding := failure.CopyFinding(listed[gpu])
		if failure.IsBusy() && t.sharesGPUs() {
			finding.Severity = gres.Warning
		}
		r.report(finding)
		if failure.EndsSession() {
			break
		}
	}
	return true
}

func (r *Result) report(f gres.Finding) {
	if f.Severity != gres.Info {
		r.Findings = append(r.Findings, f)
	} else if !slices.Contains(r.Notes, f) {
		r.Notes = append(r.Notes, f)
	}
}

// sharesGPUs reports whether other ranks or jobs may be using the task's GPUs, or the links to them.
func (t Task) sharesGPUs() bool { return t.Rank.Count > 1 || t.Env.Number("SLURM_SHARDS_ON_NODE") > 0 }

// toCopy returns the indexes of the listed GPUs that this rank tests. It never touches another job's.
// Where each rank sees all of the job's, only the first tests them all: a hundred ranks on eight GPUs would take minutes.
func (t Task) toCopy(listed, given []gres.GPU) (indexes []int) {
	for i, g := range listed {
		if jobenv.Count(given, g) > 0 {
			indexes = append(indexes, i)
		}
	}
	if t.Rank.Index > 0 && len(indexes) >= max(1, len(given), t.Env.Number("SLURM_GPUS_ON_NODE")) && !isBound(t.Env) {
		return []int{indexes[t.Rank.Index%len(indexes)]}
	}
	return indexes
}

func (t Task) copyWhenFree(ctx context.Context, s gpuruntime.Session, gpu int) (gpuruntime.Speed, *gpuruntime.Failure) {
	for began := time.Now(); ; time.Sleep(100*time.Millisecond + rand.N(400*time.Millisecond)) {
		speed, failure := s.Copy(ctx, gpu)
		deadline, limited := ctx.Deadline()
		outOfTime := time.Since(began) > busyWait || limited && time.Until(deadline) < 2*time.Second
		if failure == nil || !failure.IsBusy() || !t.sharesGPUs() || outOfTime {
			return speed, failure
		}
	}
}

// checkOrder warns if the runtime has the expected GPUs in another order. A rank that picks one by its number then gets another's.
func (r *Result) checkOrder(listed, predicted []gres.GPU) {
	names := func(gpus []gres.GPU) (names []string) {
		for _, g := range gpus {
			names = append(names, render.FileName(g))
		}
		return names
	}
	got, want := names(listed), names(predicted)
	if slices.Equal(got, want) || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		return
	}
	remedy := "run `gresgen check` on the node"
	if v := vendors.Named(listed[0].Vendor); v.OrderVariable != "" {
		remedy = "export " + v.OrderVariable + "=" + v.BusOrder
	}
	r.warn(codes.Order, fmt.Sprintf("the runtime's order is %s, but Slurm's is %s", wording.List(got), wording.List(want)), remedy)
}
