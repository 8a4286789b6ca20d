package gpuruntime

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// TestNode copies to each GPU that Slurm gets, and between neighbours. No job may be running.
//
// A finding of severity error is the node's fault. Trouble that says nothing about the node is at most a warning.
// If the context's deadline passes, the call that is running counts as hung.
func TestNode(ctx context.Context, node *gres.Node, patience Patience) []gres.Finding {
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // An old kernel has no such sandbox.
	t := nodeTest{start: Start, env: os.Environ(), patience: patience, sandboxed: noNewPrivileges == 1,
		hasUVM: func() bool { return unix.Access("/dev/nvidia-uvm", unix.F_OK) == nil }}
	return t.run(ctx, node)
}

type nodeTest struct {
	start    Starter
	env      []string
	patience Patience
	// sandboxed is set in the daemon's unit.
	sandboxed bool
	hasUVM    func() bool

	findings []gres.Finding
	timed    []Timed
}

func (t *nodeTest) run(ctx context.Context, node *gres.Node) []gres.Finding {
	for _, v := range vendors.All {
		batches, unnamed := batchesOf(node, v)
		for _, b := range batches {
			if !t.test(ctx, v, b) {
				break
			}
		}
		if len(unnamed) > 0 {
			t.note(fmt.Sprintf("CUDA cannot be pointed at %s, whose UUID only NVML knows", wording.List(unnamed)))
		}
	}
	return append(t.findings, Slow(t.timed)...)
}

func (t *nodeTest) note(message string) {
	t.findings = append(t.findings, gres.Finding{Severity: gres.Info, Code: codes.RuntimeMissing, Message: message})
}

// batch is GPUs that one process can see together.
type batch struct {
	gpus []gres.GPU
	// choice has the items of the vendor's variable. It is nil if the runtime may see all of the node's GPUs.
	choice []string
}

// batchesOf hides from the runtime what Slurm does not get, since a broken or unsupported GPU can keep it from starting.
// CUDA shows a process one MIG instance, and then no whole GPU. It also returns the GPUs that no variable can name.
func batchesOf(node *gres.Node, v vendors.Vendor) (batches []batch, unnamed []string) {
	gpus, all := detect.OfVendor(node.GPUs, v), detect.OfVendor(node.All(), v)
	// CUDA may or may not count a GPU that is not usable.
	needsUUIDs := v.Name == vendors.NVIDIA.Name &&
		slices.ContainsFunc(all, func(g gres.GPU) bool { return g.MIG != nil || g.RuntimeIndex < 0 })
	var whole batch
	for _, g := range gpus {
		switch {
		case needsUUIDs && g.UniqueID == "":
			unnamed = append(unnamed, g.Label())
		case g.MIG != nil:
			batches = append(batches, batch{[]gres.GPU{g}, []string{g.UniqueID}})
		case needsUUIDs:
			whole = batch{append(whole.gpus, g), append(whole.choice, g.UniqueID)}
		case len(gpus) < len(all):
			whole = batch{append(whole.gpus, g), append(whole.choice, strconv.Itoa(g.RuntimeIndex))}
		default:
			whole.gpus = append(whole.gpus, g)
		}
	}
	if len(whole.gpus) > 0 {
		batches = slices.Insert(batches, 0, whole)
	}
	return batches, unnamed
}

func (b batch) environment(inherited []string, v vendors.Vendor) []string {
	env := slices.DeleteFunc(slices.Clone(inherited), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(name, "_VISIBLE_DEVICES") || slices.Contains(v.Variables(), name)
	})
	if v.OrderVariable != "" {
		env = append(env, v.OrderVariable+"="+v.BusOrder)
	}
	if b.choice != nil {
		env = append(env, v.Variable+"="+strings.Join(b.choice, ","))
	}
	return env
}

// test reports whether it is worth trying the vendor's next batch.
func (t *nodeTest) test(ctx context.Context, v vendors.Vendor, b batch) bool {
	s, failure := t.start(ctx, Options{Vendor: gres.Vendor(v.Name), Env: b.environment(t.env, v), Patience: t.patience})
	if failure != nil {
		finding := failure.StartFinding()
		if failure.IsNoDevice() && len(b.gpus) == 1 {
			finding.Device = b.gpus[0].PCI
		}
		t.report(finding, failure, b.gpus...)
		return false
	}
	defer s.Close()
	listed := Identify(gres.Vendor(v.Name), s.Devices(), b.gpus)
	var working []int
	for _, g := range b.gpus {
		gpu := slices.IndexFunc(listed, func(l gres.GPU) bool { return l.Label() == g.Label() })
		if gpu < 0 {
			t.report(gres.Finding{Severity: gres.Error, Code: codes.RuntimeFailed, Device: g.PCI, Remedy: lookAtNode,
				Message: fmt.Sprintf("%s does not list %s", runtimes[g.Vendor].name, fileOf(g))}, &Failure{Library: s.Library()}, g)
			continue
		}
		speed, failure := s.Copy(ctx, gpu)
		if failure == nil {
			working, t.timed = append(working, gpu), append(t.timed, Timed{g, speed})
			continue
		}
		t.report(failure.CopyFinding(g), failure, g)
		if failure.EndsSession() {
			return false
		}
	}
	return t.testNeighbours(ctx, s, working, listed)
}

// testNeighbours copies from each GPU to the next, and from the last to the first.
func (t *nodeTest) testNeighbours(ctx context.Context, s Session, working []int, listed []gres.GPU) bool {
	for i, from := range working {
		to := working[(i+1)%len(working)]
		if from == to {
			break
		}
		failure := s.CopyBetween(ctx, from, to)
		if failure == nil {
			continue
		}
		if failure.lacksPeerPath() {
			t.note(fmt.Sprintf("the runtime offers no copy from %s to %s", listed[from].Label(), listed[to].Label()))
			continue
		}
		finding := failure.CopyFinding(listed[to])
		finding.Message = fmt.Sprintf("the copy from %s to %s failed: %s", listed[from].Label(), fileOf(listed[to]), failure)
		t.report(finding, failure, listed[from], listed[to])
		if failure.EndsSession() {
			return false
		}
	}
	return true
}

// report adds a finding, as a mere warning if the node has an excuse.
func (t *nodeTest) report(finding gres.Finding, f *Failure, gpus ...gres.GPU) {
	if excuse := t.excuse(f, gpus); finding.Severity == gres.Error && excuse != "" {
		finding.Severity = gres.Warning
		finding.Message += "; this does not count against the node, as " + excuse
	}
	t.findings = append(t.findings, finding)
}

// excuse says why a failure may not be the node's fault, or returns "".
func (t *nodeTest) excuse(f *Failure, gpus []gres.GPU) string {
	tooOld := slices.IndexFunc(gpus, func(g gres.GPU) bool { return g.Vendor == gres.AMD && !supports(f.Library, g.Arch) })
	switch {
	case f.Kind == WrongBytes:
		return ""
	case f.isStub():
		return "jobs may get another library"
	case f.IsBusy():
		return "the GPU could not be tested"
	case tooOld >= 0:
		return fmt.Sprintf("this HIP may not support %s, and jobs may bring their own", gpus[tooOld].Arch)
	case t.sandboxed && hasStatus(f, statusOperatingSystem, statusNotPermitted):
		return "the daemon's own sandbox may be the cause"
	case t.sandboxed && f.Call == "cuInit" && hasStatus(f, statusUnknown) && !t.hasUVM():
		return "the daemon may not load nvidia-uvm, which a job would do"
	}
	return ""
}

// firstHIP has the first release of HIP that knows each architecture of AMD's compute GPUs.
var firstHIP = map[string]string{
	"gfx900": "3.5", "gfx906": "3.5", "gfx908": "3.5", "gfx90a": "4.3", "gfx942": "6.0", "gfx950": "7.0",
	"gfx1030": "4.5", "gfx1100": "5.5", "gfx1101": "5.5", "gfx1102": "5.5", "gfx1200": "6.4", "gfx1201": "6.4",
}

// supports reports whether a HIP is known to support an architecture. A HIP that cannot start tells its release only
// by its file's name, such as libamdhip64.so.6.2.41134. One without a number there is taken to be new enough.
func supports(library, arch string) bool {
	_, release, _ := strings.Cut(filepath.Base(library), ".so.")
	first, known := firstHIP[arch]
	if !strings.Contains(release, ".") { // The name has at most the major release.
		first, _, _ = strings.Cut(first, ".")
	}
	return known && (release == "" || dl.CompareVersions(release, first) >= 0)
}
