package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/tests/sim"
)

func (r *rig) startJob(id string, gpu int) {
	registry := jobs.File{RunDir: r.RunDir, Processes: r.Processes}
	err := registry.Update(r.t.Context(), func(all *jobs.Registry) error {
		all.Begin(jobs.Job{ID: id, GPUs: []gres.GPU{{PCI: sim.Address(gpu), Files: []string{fmt.Sprint("/dev/", gpu)}}}}, jobs.Now(), nil)
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func TestAFaultKeepsWhatAClaimNeeds(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.accept()
	r.startJob("7", 3)
	r.startJob("8", 0)
	r.pullLast() // It can no longer tell its serial number.
	r.Log("amdgpu " + sim.Address(3) + ": device lost from bus!")
	r.expect(codes.GPULost, codes.AMDGPUFatal)
	r.reboot(false)
	sim.Match(t, r.expect(codes.GPULost).History.Text(), "MI210, serial number SERIAL0001, VBIOS 113-D67301-073, driver amdgpu ",
		"gpu-lost: the GPU is gone, in job 7\n", "\n    amdgpu "+sim.Address(3)+": device lost from bus!\n")
}

func TestResetsAndUncorrectableErrorsAreKept(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Drain = false
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	counter := sim.PCI(sim.Address(0), "ras/umc_err_count")
	for _, count := range []string{"1", "1", "3"} {
		r.Put(counter, "ue: "+count+"\nce: 9")
		r.Pass(t.Context())
	}
	r.accept()
	for range maxPastWarnings + 2 {
		r.Log("amdgpu " + sim.Address(1) + ": GPU reset begin!")
		r.expect()
	}
	r.Put(counter, "ue: 0\nce: 0")
	r.reboot(false)
	history := r.expect().History
	if len(history) != 2 || len(history[1].Faults) != 2 || history[1].Faults[1].Severity != gres.Warning {
		t.Fatalf("want each new count once:\n%s", history.Text())
	}
	if resets := history[0].Faults; len(resets) != 1+maxPastWarnings || resets[0].Code != codes.AMDGPUFatal {
		t.Errorf("want the fault, and the latest resets:\n%s", history.Text())
	}
}

func TestDamageOutlivesTheLogThatToldOfIt(t *testing.T) {
	const remapFailed = "NVRM: Xid (PCI:0000:30:00): 64, Row Remapper: failure"
	for name, end := range map[string]func(*rig){
		"accept":         func(r *rig) { r.accept() },
		"a new GPU":      func(r *rig) { r.Replace("/proc/driver/nvidia/gpus/"+sim.Address(1)+"/information", "GPU-0", "GPU-f") },
		"seen only once": func(r *rig) { r.accept() },
		"stateless":      func(r *rig) { r.accept() },
	} {
		r := newRig(t, sim.Fixtures["a100"](), "")
		r.Reboot = true
		r.Log(remapFailed)
		r.Pass(t.Context())
		if name != "seen only once" {
			r.expect(codes.Xid)
		}
		r.reboot(false)
		want := []string{codes.Xid}
		if name == "stateless" {
			r.loseState()
			want = nil
		}
		report := r.expect(want...)
		if report.Status.Phase != phase.Barred || r.slurm.reboots > 0 || want != nil && len(report.History[0].Faults) != 1 {
			t.Errorf("%s: %+v, after %d reboots, with\n%s", name, report.Status, r.slurm.reboots, report.History.Text())
		}
		end(r)
		r.expect()
		r.expectDrained(false)
	}
}

func TestTheStateOfRelease03(t *testing.T) {
	const reason = "gresgen: 0000:30:00.0: the GPU is gone (gpu-lost)"
	const history = `"history":[{"pci":"0000:30:00.0","faults":[{"time":"2026-01-01T00:00:00Z","code":"gpu-lost","message":"gone"}],` +
		`"returns":["2026-01-01T01:00:00Z"],"keeps_failing":true}]`
	for members, want := range map[string]phase.Phase{
		`"reboot_asked":true`: phase.InService, `"keeps_failing":true`: phase.Barred, `"return_test":{"failure":"bad"}`: phase.Barred,
		`"return_test":{}`: phase.InService, `"return_test":{"runner":{"pid":1,"started":999999}}`: phase.Barred,
	} {
		r := newRig(t, mi210(), "")
		if strings.Contains(members, "return_test") {
			r.ReturnTest = "/bin/false"
		}
		r.slurm.set("DRAIN")
		r.slurm.note(reason)
		r.Put("/var/lib/gresgen/"+stateFile, fmt.Sprintf(`{"version":2,"boot":%q,"reasons":[%q],`+
			`"faults":[{"code":"gpu-lost","device":"0000:30:00.0"}],%s,%s}`, r.Processes.BootID(), reason, members, history))
		report := r.Once(t.Context())
		past := report.History[0]
		isKept := func(f PastFault) bool { return f.Message == "gone" && f.Severity == gres.Error }
		if report.Status.Phase != want || !past.KeepsFailing || len(past.Returns) == 0 || !slices.ContainsFunc(past.Faults, isKept) {
			t.Errorf("%s: %+v, %+v", members, report.Status, past)
		}
	}
}
