package kmsg

import (
	"fmt"
	"slices"
	"testing"
)

func TestVerdictOfEachXid(t *testing.T) {
	fatal, harmless := []int{46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158}, []int{13, 31, 43, 45}
	for number := 1; number < 1000; number++ {
		for _, rest := range []string{"", ", pid=1, name=a, LINK Nonfatal XC0 i0", ", pid=1, name=a, LINK Fatal XC0 i0"} {
			want := Suspect
			switch {
			case slices.Contains(fatal, number), 144 <= number && number <= 150 && rest == ", pid=1, name=a, LINK Fatal XC0 i0":
				want = Fatal
			case slices.Contains(harmless, number):
				want = Harmless
			}
			text := fmt.Sprint("NVRM: Xid (PCI:0000:9b:00): ", number, rest)
			if e, _, _ := classify([]byte(text)); e.Verdict != want || e.Xid != number {
				t.Errorf("%s: %+v, want %s", text, e, want)
			}
		}
	}
}

func TestEachTextHasALine(t *testing.T) {
	const amd, xe, i915 = "amdgpu 0000:9b:00.0: ", "xe 0000:9b:00.0: [drm] ", "i915 0000:9b:00.0: "
	const mlx5 = "mlx5_core 0000:9b:00.0: "
	lines := map[string]struct {
		text string
		want Verdict
	}{
		"fatal-interrupt":      {amd + "Uncorrectable hardware error (ERREVENT_ATHUB_INTERRUPT) detected!", Fatal},
		"reset-failed":         {amd + "GPU Recovery Failed: -19", Fatal},
		"init-failed":          {amd + "amdgpu_device_ip_late_init failed", Fatal},
		"resume-failed":        {amd + "amdgpu_device_ip_resume failed (-5).", Fatal},
		"off-bus":              {amd + "device lost from bus!", Fatal},
		BadPageLimit:           {amd + "RAS records: 9 exceed threshold: 8", Fatal},
		"uncorrectable":        {amd + "4 uncorrectable hardware errors detected in gfx block", Uncorrectable},
		"bad-pages-near-limit": {amd + "RAS records: 95 exceeds 90% of threshold: 100", Suspect},
		"reset":                {amd + "GPU reset begin!", Suspect},
		"poison":               {amd + "Poison is consumed by client 3", Suspect},
		"ring-timeout":         {amd + "ring sdma1 timeout, but soft recovered", Suspect},
		"fence-timeout":        {"amdgpu: qcm fence wait loop timeout expired", Suspect},
		"scheduler-hung":       {amd + "MES(0) failed to respond to msg=3", Suspect},
		"smu-hung":             {amd + "SMU is in hanged state", Suspect},
		"overheated":           {amd + "ERROR: GPU over temperature range(SW CTF) detected!", Suspect},
		"preemption-failed":    {amd + "XCC 2: Queue preemption failed for queue with doorbell_id: 80004000", Suspect},
		Throttled:              {amd + "WARN: GPU thermal throttling temperature reached, expect performance decrease. GPU.", Suspect},
		uvmFatal:               {"NVRM: GPU3 nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60", Fatal},
		CallFailed:             {"NVRM: GPU0 nvAssertOkFailedNoLog: Assertion failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST]", Suspect},
		"nvlink-failed":        {"NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer1's postRxDetLinkMask failed!", Suspect},
		"card-failed":          {mlx5 + "poll_health:971:(pid 0): Fatal error 3 detected", Suspect},
		"card-overheated":      {mlx5 + "temp_warn:170:(pid 0): High temperature on sensors with bit set 0 1", Suspect},
		"cable-error":          {mlx5 + "port_module:252:(pid 0): Port module event[error]: module 0, Cable error, Bus stuck", Suspect},
		"page-fault":           {amd + "[mmhub] page fault (src_id:0)", Harmless},
		"wedged":               {i915 + "[drm] *ERROR* GT0: Failed to initialize GPU, declaring it wedged!", Fatal},
		"probe-failed":         {i915 + "probe with driver i915 failed with error -5", Fatal},
		"hang":                 {xe + "GT0: Timedout job: seqno=4", Suspect},
		"engine-reset":         {xe + "GT1: Engine reset: guc_id=2", Suspect},
		"memory-fault":         {xe + "GT0: Engine memory CAT error: guc_id=2", Harmless},
		"needs-recovery":       {xe + "device wedged, needs recovery", Fatal},
		"pcie-unrecovered":     {amd + "AER: can't recover (no error_detected callback)", Fatal},
	}
	for _, known := range texts {
		line := lines[known.name]
		if e, _, _ := classify([]byte(line.text)); e.Name != known.name || e.Verdict != line.want {
			t.Errorf("%q is %+v, want %s, %s", line.text, e, known.name, line.want)
		}
	}
}
