package health

import (
	"context"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

// library stands in for NVML's answers about the GPUs of the fixture a100.
type library struct{ first nvml.Readings }

func (l *library) Ask(context.Context, probe.Request) []probe.Attempt {
	devices := []nvml.Device{{PCI: sim.Address(0), Readings: l.first}}
	for i := range 3 {
		devices = append(devices, nvml.Device{PCI: sim.Address(i + 1)})
	}
	return []probe.Attempt{{Status: probe.OK, NVIDIA: devices}}
}

func withNVML(t *testing.T, n sim.Node) (*rig, *library) {
	r, l := newRig(t, n, ""), &library{}
	r.Config.Machine.Libraries, r.Options.Source, r.Reboot = l, detect.Auto, true
	return r, l
}

func TestWhatNVMLTells(t *testing.T) {
	zero, one, five, yes, brake, software := 0, 1, 5, true, uint64(0x88), uint64(0x24)
	for _, c := range []struct {
		readings nvml.Readings
		faults   []string
		says     string
		reboots  int
	}{
		{nvml.Readings{Recovery: nvml.Recovery{Action: &one}}, []string{codes.RecoveryAction}, "a reset of the GPU", 1},
		{nvml.Readings{Recovery: nvml.Recovery{Action: &five}}, []string{codes.RecoveryAction}, "restart nvidia-imex", 0},
		{nvml.Readings{Recovery: nvml.Recovery{RemapFailed: &yes}}, []string{codes.RemapFailed}, "replace the GPU", 0},
		{nvml.Readings{Recovery: nvml.Recovery{FabricStatus: &one}}, []string{codes.FabricFailed}, "could not join", 1},
		{nvml.Readings{Recovery: nvml.Recovery{FabricStatus: &zero, RouteUnhealthy: true}}, []string{codes.FabricFailed}, "unhealthy", 1},
		{nvml.Readings{Recovery: nvml.Recovery{FabricStatus: &zero, FabricMisconfigured: true}},
			[]string{codes.FabricFailed}, "wrongly", 0},
		{nvml.Readings{Recovery: nvml.Recovery{FabricStatus: &zero, BandwidthDegraded: true}}, nil, codes.FabricDegraded, 0},
		{nvml.Readings{Slowdown: &brake}, nil, "the power brake", 0},
		{nvml.Readings{Slowdown: &software}, nil, "{ } []", 0},
	} {
		r, l := withNVML(t, sim.Fixtures["a100"]())
		l.first = c.readings
		if first := r.Pass(t.Context()); c.readings.Slowdown != nil && len(first.Findings) > 0 {
			t.Errorf("one look at a slowdown: %v", first.Findings)
		}
		says(t, r.expect(c.faults...), c.says)
		l.first = nvml.Readings{} // Silence is no evidence.
		r.reboot(false)
		r.expect()
		r.expectDrained(c.faults != nil)
		if r.slurm.reboots != c.reboots {
			t.Errorf("%s: %d reboots", c.says, r.slurm.reboots)
		}
	}
}

func TestAFabricThatStaysPending(t *testing.T) {
	sliced := sim.Fixtures["a100"]()
	sliced.NVIDIA[0].Instances = []sim.Instance{{GI: 1}}
	for _, c := range []struct {
		node sim.Node
		want []string
	}{{sim.Fixtures["a100"](), []string{codes.FabricFailed}}, {sliced, nil}} {
		r, l := withNVML(t, c.node)
		now := time.Now()
		r.Now, l.first.Recovery.FabricPending = func() time.Time { return now }, true
		r.expectNote(codes.FabricPending)
		now = now.Add(9 * time.Minute)
		r.restart()
		r.expect()
		now = now.Add(time.Minute)
		r.expect(c.want...)
	}
}

func TestFaultsThatTheDriverGetsOver(t *testing.T) {
	const changed = "NVRM: Xid (PCI:0000:14:00): 154, GPU recovery action changed from "
	r, _ := withNVML(t, sim.Fixtures["a100"]())
	r.Reboot, r.Options.Source = false, detect.Kernel
	r.Log("NVRM: GPU 0000:14:00.0: RmInitAdapter failed! (0x24:0x72:1500)")
	r.expect(codes.KernelFatal)
	r.Options.Source = detect.Auto
	r.expect()
	r.expectDrained(false)
	r.Options.Source = detect.Kernel
	r.restart()
	r.expect()

	r.Log(changed + "0x0 (None) to 0x3 (Drain P2P)")
	r.expect(codes.Xid)
	r.Log(changed + "0x3 (Drain P2P) to 0x0 (None)")
	r.expect()
	r.Log(changed + "0x0 (None) to 0x3 (Drain P2P)")
	r.expect(codes.Xid)
}

func TestNVMLRestsAgainAfterAResumeByHand(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Undrain = false
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	r.reboot(false)
	r.expect()
	wantedWhileOut := r.backoff.wanted
	r.slurm.node = scontrol.Node{}
	r.expect()
	if !wantedWhileOut || r.backoff.wanted {
		t.Errorf("NVML is wanted while the node is out: %t, and afterwards: %t", wantedWhileOut, r.backoff.wanted)
	}
}
