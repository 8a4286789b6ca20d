package health

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/tests/sim"
)

func withCard(n sim.Node) sim.Node {
	n.Other = append(n.Other,
		sim.Function{PCI: "0000:a1:00.0", Vendor: 0x15b3, Class: 0x020700, Driver: "mlx5_core", InfiniBand: "mlx5_0",
			Bridges: []string{"0000:a0:01.1"}},
		sim.Function{PCI: "0000:a2:00.0", Vendor: 0x15b3, Class: 0x020700, Driver: "mlx5_core", InfiniBand: "mlx5_1"},
		sim.Function{PCI: "0000:a3:00.0", Vendor: 0x17db, Class: 0x020000, Driver: "cxi_core", Slingshot: "cxi0"})
	return n
}

func (r *rig) expectNote(code string) {
	r.t.Helper()
	if report := r.expect(); !slices.ContainsFunc(report.Findings, func(f gres.Finding) bool { return f.Code == code }) {
		r.t.Errorf("no %s in %v", code, report.Findings)
	}
}

func (r *rig) expectDrained(want bool) {
	r.t.Helper()
	if r.slurm.node.Is("DRAIN") != want {
		r.t.Errorf("drained is %t, with the reason %q", !want, r.slurm.node.Reason)
	}
}

func (r *rig) loseState() {
	if err := os.RemoveAll(r.StateDir); err != nil {
		r.t.Fatal(err)
	}
	r.restart()
}

// reboot starts a new boot, with an empty log.
func (r *rig) reboot(slow bool) {
	r.slurm.reboot(slow)
	const bootID = "/proc/sys/kernel/random/boot_id"
	r.Put(bootID, strings.TrimSpace(r.Get(bootID))+"+")
	r.Put("/dev/kmsg", "6,0,1,-;Linux version 6")
	r.restart()
}

func (r *rig) restart() {
	r.Close()
	r.Monitor = &Monitor{Config: r.Config, Now: r.Now, Runtime: r.Runtime}
}

func TestOnlyANewFailedPageDrains(t *testing.T) {
	r := newRig(t, mi210(), "")
	pages := sim.PCI(sim.Address(0), "ras/gpu_vram_bad_pages")
	r.Put(pages, "0x00000001 : 0x00001000 : F")
	r.accept()
	r.expect()
	r.Put(pages, "0x00000001 : 0x00001000 : F\n0x00000002 : 0x00001000 : F")
	r.expect(codes.BadPage)
	r.loseState()
	r.expectNote(codes.UndrainWaits)
	r.expectDrained(true)
	r.accept()
	r.expect()
	r.expectDrained(false)
}

func TestStagedDeclarationDoesNotDrain(t *testing.T) {
	hooked := newRig(t, mi210(), "Gres=gpu:4")
	hooked.apply()
	plain := newRig(t, mi210(), "Gres=gpu:4")
	plain.slurm.node.Gres = []gres.Resource{{Name: "gpu", Count: 4}}
	for _, r := range []*rig{hooked, plain} {
		r.Put("/slurm.conf", "NodeName=c1 Gres=gpu:8")
		r.expect()
	}
	plain.slurm.node.State = []string{"IDLE", "INVALID_REG"}
	plain.expect(codes.GPUCount)
}

func TestNoEvidenceWithoutSlurmConfOrRecord(t *testing.T) {
	short := newRig(t, mi210(), "Gres=gpu:5")
	short.expect(codes.GPUCount)
	short.Remove("/slurm.conf")
	short.expectNote(codes.SlurmUnreachable)
	short.expectDrained(true)

	r := newRig(t, mi210(), "")
	r.accept()
	r.pullLast()
	r.expect(codes.GPULost)
	if err := os.WriteFile(filepath.Join(r.StateDir, "accepted.json"), []byte("{"), 0o644); err != nil {
		t.Fatal(err)
	}
	r.expectNote(codes.UndrainWaits)
	r.expectDrained(true)
}

func TestRecordsOfOtherMachines(t *testing.T) {
	other := newRig(t, sim.Fixtures["mi250x"](), "")
	other.Slurm.Name = "c2"
	other.accept()
	clone := newRig(t, mi210(), "")
	clone.StateDir = other.StateDir
	clone.expectNote(codes.State)

	view, err := clone.inspector().Look(t.Context(), inspect.Request{Hardware: detect.Extent{SkipConfirmation: true}})
	if err := errors.Join(err, clone.AcceptKind(t.Context(), view.Node)); err != nil {
		t.Fatal(err)
	}
	other.expect() // It is of another kind.
	clone.Slurm.Name = "c3"
	clone.pullLast()
	clone.expect(codes.GPULost)
	if !strings.HasPrefix(clone.slurm.node.Reason, "gresgen: gpu-lost "+sim.Address(3)) {
		t.Error(clone.slurm.node.Reason)
	}
}

func TestKernelLog(t *testing.T) {
	r := newRig(t, sim.Fixtures["a100"](), "")
	xid := func(number int) {
		r.Log(fmt.Sprintf("NVRM: Xid (PCI:0000:30:00): %d, pid=7, name=train, text", number))
	}
	xid(79)
	r.accept()
	xid(13)
	if report := r.expect(); len(report.Findings) > 0 || len(report.Events) != 2 {
		t.Errorf("%v, %v", report.Findings, report.Events)
	}
	xid(63)
	r.expectNote(codes.KernelWarning)
	r.IgnoreXids, r.DrainXids = []int{119}, []int{94}
	xid(119)
	r.expect()
	xid(94)
	r.expect(codes.Xid)

	r.Put("/dev/kmsg", "6,5000,1,-;the ring buffer has wrapped")
	r.restart()
	r.expect(codes.Xid)
	r.accept()
	r.expect()
	r.expectDrained(false)
	r.Remove("/dev/kmsg")
	r.expectNote(codes.LogUnreadable)
}

func TestTheNextBootEndsALoggedFault(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Log("amdgpu " + sim.Address(1) + ": amdgpu: GPU reset(2) failed")
	r.expect(codes.AMDGPUFatal)
	r.reboot(false)
	r.Remove("/dev/kmsg")
	r.expect()
	r.expectDrained(true)
	r.Put("/dev/kmsg", "6,0,1,-;Linux version 6")
	r.expect()
	r.expectDrained(false)
}

func TestDeferredErrorsAndReplacement(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.DrainUncorrectable = true
	counter := sim.PCI(sim.Address(0), "ras/aca_xgmi_wafl")
	r.Put(counter, "ue: 0\nce: 0\nde: 2")
	r.accept()
	r.expect()
	r.Put(counter, "ue: 0\nce: 0\nde: 3")
	r.expect(codes.ECCDeferred)
	r.Put(sim.KFD(2, "properties"), regexp.MustCompile(`unique_id \d+`).ReplaceAllString(r.Get(sim.KFD(2, "properties")), "unique_id 77"))
	r.expectNote(codes.GPUReplaced)
}

func TestPorts(t *testing.T) {
	r := newRig(t, withCard(mi210()), "")
	r.Put(sim.Port("mlx5_1", "state"), "1: DOWN") // It was never cabled.
	r.accept()
	for _, count := range []string{"3", "43"} {
		r.Put(sim.Port("mlx5_0", "counters/link_downed"), count)
		r.Pass(t.Context())
	}
	says(t, r.expect(), "mlx5_0 port 1 has dropped 40 times")
	r.Put(sim.PCI("0000:a0:01.1", "current_link_width"), "8")
	r.expectNote(codes.LinkNarrow)
	r.Put(sim.Port("mlx5_0", "rate"), "100 Gb/sec (2X HDR)")
	r.expectNote(codes.PortSlow)
	r.DrainNetwork = true
	r.expect(codes.PortSlow)
	r.Put(sim.Port("mlx5_0", "state"), "2: INIT")
	r.Put(sim.PCI("0000:a3:00.0", "port/link"), "down")
	r.expect(codes.PortDown, codes.PortDown)
	r.Remove(sim.PCI("0000:a1:00.0", ""))
	r.expect(codes.PortDown, codes.PortDown)
}

func TestTheLinkOfAGPUWithCoherentMemoryIsNeverNarrow(t *testing.T) {
	for fixture, want := range map[string]bool{"grace-hopper": false, "a100": true} {
		n := sim.Fixtures[fixture]()
		r := newRig(t, n, "")
		r.Put(sim.PCI(n.NVIDIA[0].PCI, "current_link_width"), "1")
		if findings := r.expect().Findings; strings.Contains(fmt.Sprint(findings), codes.LinkNarrow) != want {
			t.Errorf("%s: %v", fixture, findings)
		}
	}
}
