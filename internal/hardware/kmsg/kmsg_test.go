package kmsg

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func read(t testing.TB, l *Log, path, content string) string {
	t.Helper()
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	_, err = f.WriteString(content)
	tallies, readErr := l.Read(t.Context(), path)
	if err := errors.Join(err, f.Close(), readErr); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, tally := range tallies {
		got = append(got, fmt.Sprint(tally.Device, " ", tally.Name, " ", tally.Verdict, " ", tally.Count))
	}
	return strings.Join(got, "; ")
}

func TestRecords(t *testing.T) {
	const xid, amd = "3,9,1,-;NVRM: Xid (PCI:0000:9b:00): ", "3,9,1,-,caller=T7;amdgpu 0000:9b:00.0: "
	for record, want := range map[string]string{
		xid + "119, pid=1, name=a, Timeout":            "xid-119 fatal",
		"4,9,1,-;NVRM: Xid (0000:9B:00): 48, DBE\r":    "xid-48 fatal",
		xid + "109, pid=1, name=a, CTX SWITCH TIMEOUT": "xid-109 suspect",
		xid + "7, new": "xid-7 suspect",
		xid + "13, pid=1, name=): 79, , Graphics Exception":                     "xid-13 job",
		xid + "149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 00":                     "xid-149 fatal",
		xid + "145, pid=1, name=a, RLW Fatal XC0 i0 Link 00":                    "xid-145 fatal",
		xid + "145, pid=1, name=x Fatal XC0, RLW Nonfatal XC0 i0":               "xid-145 suspect",
		xid + "145, pid=1, name=x, Fatal, no verdict":                           "xid-145 suspect",
		"3,9,1,-;NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.":           "xid-79 fatal",
		"3,9,1,-;nvidia-nvswitch0: SXid (PCI:0000:9b:00.0): 20034, Fatal, Link": "sxid-20034 fatal",
		"3,9,1,-;nvidia-nvswitch0: SXid (PCI:0000:9b:00.0): 12028, Non-fatal":   "sxid-12028 suspect",

		amd + "amdgpu: {1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!":       "fatal-interrupt fatal",
		amd + "GPU reset(3) failed with error -5":                                                 "reset-failed fatal",
		amd + "amdgpu: Fatal error during GPU init":                                               "init-failed fatal",
		amd + "amdgpu: Saved bad pages 90 reaches threshold value 90":                             "bad-page-limit fatal",
		amd + "{2} socket: 0, die: 0, 3 new uncorrectable hardware errors detected in umc block":  "uncorrectable uncorrectable",
		amd + "amdgpu: 0 uncorrectable hardware errors detected in umc block":                     "",
		amd + "amdgpu: ring comp_1.0.0 timeout, signaled seq=1":                                   "ring-timeout suspect",
		amd + "amdgpu: [gfxhub0] no-retry page fault (src_id:0, for process GPU reset(1) failed)": "page-fault job",
		amd + "amdgpu:  in process GPU reset(1) failed":                                           "",
		amd + "amdgpu: GPU reset(1) succeeded!":                                                   "",

		"11,9,1,-;NVRM: Xid (PCI:0000:9b:00): 79, written to /dev/kmsg by a user":                                     "",
		"6,9,1,-;x[7]: segfault;NVRM: Xid (PCI:0000:9b:00): 79, a\n 3,9,1,-;amdgpu 0000:9b:00.0: GPU Recovery Failed": "",
	} {
		if want != "" {
			want = "0000:9b:00.0 " + want + " 1"
		}
		var l Log
		if got := read(t, &l, t.TempDir()+"/kmsg", record+"\n"); got != want {
			t.Errorf("%s: %q, want %q", record, got, want)
		}
		l.Close()
	}
}

func TestMoreRecords(t *testing.T) {
	const gpu = "0000:9b:00.0"
	const xid, amd, xe = "NVRM: Xid (PCI:0000:9b:00): ", "amdgpu " + gpu + ": amdgpu: ", "xe " + gpu + ": [drm] *ERROR* Tile0: GT0: "
	const mlx5 = "mlx5_core " + gpu + ": "
	const changed = xid + "154, GPU recovery action changed from "
	for _, c := range []struct{ text, want string }{
		{xid + "136, x", "xid-136 fatal"},
		{changed + "0x0 (None) to 0x2 (Node Reboot Required)", "xid-154 fatal"},
		{changed + "0x3 (Drain P2P) to 0x0 (None)", "xid-154 job"},
		{xid + "154, pid=1, name= to 0x1 (a), GPU recovery action changed from 0x3 (Drain P2P) to 0x0 (None)", "xid-154 job"},
		{"NVRM: The NVIDIA GPU " + gpu + `\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus`,
			"xid-79 fatal"},
		{"NVRM: The NVIDIA GPU " + gpu + `\x0aNVRM: installed in this system is not supported by the driver`, ""},
		{"NVRM: GPU " + gpu + ": RmInitAdapter failed! (0x62:0x40:2015)", "start-failed fatal"},
		{"nvidia " + gpu + ": AER: can't recover (no error_detected callback)", "pcie-unrecovered fatal"},
		{"ixgbe " + gpu + ": AER: can't recover (no error_detected callback)", ""},
		{amd + "GPU reset end with ret = -110", "reset-failed fatal"},
		{amd + "GPU reset end with ret = 0", ""},
		{amd + "device lost from bus!", "off-bus fatal"},
		{amd + "amdgpu_device_ip_resume failed (-62).", "resume-failed fatal"},
		{amd + "RAS records:300 exceed threshold:256", "bad-page-limit fatal"},
		{amd + "This GPU is in BAD status.", "bad-page-limit fatal"},
		{amd + "RAS records:240 exceeds 90% of threshold:256", "bad-pages-near-limit suspect"},
		{amd + "socket: 0, die: 1, 2 new deferred hardware errors detected in umc block", "uncorrectable uncorrectable"},
		{amd + "SMU: I'm not done with your previous command: x", "smu-hung suspect"},
		{"amdgpu " + gpu + ": [drm] device wedged, but recovered through reset", ""},
		{"amdgpu " + gpu + ": [drm] device wedged, needs recovery", "needs-recovery fatal"},
		{xe + "CRITICAL: Xe has declared device " + gpu + " as wedged.", "wedged fatal"},
		{xe + "Timedout job: seqno=1, in Xe has declared device x as wedged [7]", "hang suspect"},
		{xe + "GPU reset(1) failed", ""},
		{"i915 " + gpu + ": [drm] GPU HANG: ecode 12:1:0", "hang suspect"},
		{"i915 " + gpu + ": [drm] *ERROR* GT0: Failed to reset chip", "wedged fatal"},
		{"[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -5", "- reset-failed suspect"},
		{"amdgpu: HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out", "- preemption-failed suspect"},
		{"kfd kfd: amdgpu: Failed to evict process queues", "- preemption-failed suspect"},
		{amd + "WARN: GPU is throttled, expect performance decrease. HBM.", "throttled suspect"},
		{"NVRM: GPU2 knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!", "- nvlink-failed suspect"},
		{"NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)", "- call-failed suspect"},
		{"NVRM: GPU0 nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)", ""},
		{mlx5 + "print_health_info:423:(pid 0): Health issue observed, firmware internal error, severity(3) ERROR:", "card-failed suspect"},
		{mlx5 + "print_health_info:423:(pid 0): Health issue observed, unrecognized error, severity(6) INFO:", ""},
		{mlx5 + "wait_func:1151:(pid 9): ACCESS_REG(0x805) timeout. Will cause a leak of a command resource", "card-failed suspect"},
		{mlx5 + "Port module event: module 0, Cable plugged", ""},
		{"mlx4_core " + gpu + ": Internal error detected:", "card-failed suspect"},
		{"NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60", "- uvm-fatal fatal"},
	} {
		e, _, found := classify([]byte(c.text))
		got := strings.TrimPrefix(fmt.Sprint(cmp.Or(e.Device, "-"), " ", e.Name, " ", e.Verdict), gpu+" ")
		if found != (c.want != "") || found && (got != c.want || e.Meaning() == e.Name) {
			t.Errorf("%s: %q, which means %q; want %q", c.text, got, e.Meaning(), c.want)
		}
	}
}

func TestErrorsFrom(t *testing.T) {
	for counts, want := range map[string]int{"2 new,2 new,1 new,3 new": 4, "4,5,6,9": 4, "5,5,5,5": 2} {
		var l Log
		var records string
		for i, count := range strings.Split(counts, ",") {
			records += fmt.Sprintf("3,%d,1,-;amdgpu 0000:9b:00.0: %s uncorrectable hardware errors detected in umc block\n", i, count)
		}
		path := t.TempDir() + "/kmsg"
		read(t, &l, path, records)
		if tallies, _ := l.Read(t.Context(), path); tallies[0].ErrorsFrom(2) != want {
			t.Errorf("%s: %d errors in the last two, want %d", counts, tallies[0].ErrorsFrom(2), want)
		}
		l.Close()
	}
}

func TestFollowsAFile(t *testing.T) {
	const record = "3,9,1,-;NVRM: Xid (PCI:0000:9b:00): 31, a\n"
	var l Log
	defer l.Close()
	path := t.TempDir() + "/kmsg"
	for _, step := range [][2]string{{strings.Repeat(record, 5000) + record[:20], "5000"}, {"", "5000"}, {record[20:], "5001"}} {
		if got := read(t, &l, path, step[0]); got != "0000:9b:00.0 xid-31 job "+step[1] {
			t.Errorf("%s, want %s", got, step[1])
		}
	}
	if _, err := l.Read(t.Context(), "/dev/zero"); err == nil {
		t.Error("an endless line is taken")
	}
}

// Whatever a user calls a program, its harmless event stays so.
func FuzzProgramName(f *testing.F) {
	f.Add("Fatal, ")
	f.Fuzz(func(t *testing.T, name string) {
		name = name[:min(len(name), 15)]
		for _, text := range []string{
			"13, pid=1, name=" + name + ", Graphics Exception", "145, pid=1, name=" + name + ", RLW Nonfatal XC0 i0",
		} {
			if e, _, _ := classify([]byte("NVRM: Xid (PCI:0000:9b:00): " + text)); e.Verdict == Fatal || e.Device != "0000:9b:00.0" {
				t.Errorf("%s is %+v", text, e)
			}
		}
	})
}

func TestLinesAndBoards(t *testing.T) {
	const uuid = "GPU-00000002-1111-2222-3333-444455556666"
	var l Log
	defer l.Close()
	path := t.TempDir() + "/kmsg"
	for _, step := range [][2]string{
		{"3,1,1,-;NVRM: GPU at PCI:0000:9b:00: " + uuid + "\n3,2,1,-;NVRM: GPU Board Serial Number: 101\n" +
			"3,3,1,-;NVRM: Xid (PCI:0000:9b:00): 79, name=\x1b[2J\n3,4,2,-;NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.\n" +
			"3,5,2,-;NVRM: GPU 0000:14:00.0: GPU serial number is 102.\n11,6,2,-;NVRM: GPU Board Serial Number: 666\n",
			"NVRM: Xid (PCI:0000:9b:00): 79, name=?[2J"},
		{"3,7,9000000,-;NVRM: Xid (PCI:0000:9b:00): 79, later\n", "NVRM: Xid (PCI:0000:9b:00): 79, later"},
	} {
		read(t, &l, path, step[0])
		if tallies, _ := l.Read(t.Context(), path); tallies[0].Line != step[1] {
			t.Errorf("the line is %q, want %q", tallies[0].Line, step[1])
		}
	}
	if got, want := fmt.Sprint(l.Boards), "map[0000:14:00.0:{ 102} 0000:9b:00.0:{"+uuid+" 101}]"; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}
