package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/tests/sim"
)

// healthOf returns what `gresgen health --format json` prints behind pdsh's labels. more is further members.
func healthOf(t *testing.T, hosts string, present int, more string, findings ...gres.Finding) string {
	data, _ := json.Marshal(orEmpty(findings))
	var b strings.Builder
	for line := range strings.Lines(fleetOf(t, hosts, "x")) {
		name, _, _ := strings.Cut(line, ":")
		fmt.Fprintf(&b, `%s: {"format":"gresgen-health","version":1,"node":%[1]q,"expected":4,"present":%d,"findings":%s%s}`+"\n",
			name, present, data, more)
	}
	return b.String()
}

func sickFleet(t *testing.T) string {
	lost := func(pci string) gres.Finding {
		return gres.Finding{Severity: gres.Error, Code: codes.GPULost, Device: pci, Message: "the GPU is gone", Remedy: "reseat " + pci}
	}
	xid := gres.Finding{Severity: gres.Error, Code: codes.Xid, Device: "0000:30:00.0", Message: "Xid 79", Remedy: "reset 0000:30:00.0"}
	unread := gres.Finding{Severity: gres.Warning, Code: codes.LogUnreadable, Message: "cannot read the kernel's log"}
	narrow := gres.Finding{Severity: gres.Warning, Code: codes.LinkNarrow, Device: "0000:14:00.0", Message: "x8 of x16"}
	const fault = `{"time":"2026-0%d-01T10:00:00+02:00","code":"xid","message":"Xid %[1]d"}`
	history := fmt.Sprintf(`,"history":[{"id":"GPU-a","pci":"0000:14:00.0","faults":[%[1]s]},`+
		`{"id":"GPU-b","pci":"0000:30:00.0","keeps_failing":true,"faults":[%[1]s,%s,%s]}]`,
		fmt.Sprintf(fault, 1), fmt.Sprintf(fault, 3), fmt.Sprintf(fault, 2))
	return healthOf(t, "g[01-03]", 4, "", narrow) +
		healthOf(t, "g04", 4, history, unread) +
		healthOf(t, "g[05-08]", 4, `,"action":{"kind":"would-drain"}`, xid) +
		healthOf(t, "g[09,11]", 3, `,"action":{"kind":"drained"}`, lost("0000:14:00.0")) +
		healthOf(t, "g10", 3, `,"action":{"kind":"capped"}`, lost("0000:68:00.0"), narrow) +
		healthOf(t, "g12", 4, "", gres.Finding{Severity: gres.Info, Code: codes.LibraryNotFound, Message: "no library"})
}

func TestHealthOfAFleet(t *testing.T) {
	health, hardware := sickFleet(t), fleetOf(t, "g[01-13]", fixtureRecord(t, "mi210"))
	const exits = "pdsh@sms: g09: ssh exited with exit code 1\nclush: g[05-08] (4): exited with exit code 1\n" +
		"srun: error: g10: task 3: Exited with exit code 1\npdsh@sms: g11.ib: ssh exited with exit code 1\n"
	alone := gresgen(health+exits, "merge")
	beside := gresgen(hardware+health+"pdsh@sms: g13: ssh exited with exit code 1\n", "merge")
	golden(t, "testdata/golden/fleet-health.txt", alone.String()+beside.String())
	gresgen(health, "merge", "--format", "json").expect(t, 0, `"health":{"nodes":12,"faulty":7,"warned":4,"expected":48,"present":45`,
		`"nodes":"g[09-11]","count":3,"devices":[{"device":"0000:14:00.0","nodes":"g[09,11]"}`, `"keep_failing":[{"node":"g04"`)

	conf := write(t, t.TempDir(), "slurm.conf", slurmHead+"NodeName=n[01-14] NodeHostname=g[01-14] Gres=gpu:4\n")
	gresgen(health, "merge", "--slurm-conf", conf).expect(t, 0, "n[09-11]\n", "did not answer\n  n[13-14]\n")
	for _, args := range [][]string{
		{"merge", "--format", "node"}, {"merge", "--format", "gres"}, {"merge", "--format", "patch"}, {"check", "--from", "-"},
	} {
		args = append(args, "--slurm-conf", conf)
		gresgen(health, args...).expect(t, exitUsage, "only answers from `gresgen health`")
		if with, without := gresgen(health+hardware, args...), gresgen(hardware, args...); with != without {
			t.Errorf("%q with health's answers:\n%s\nwithout:\n%s", args, with, without)
		}
	}
}

func TestHealthAsItArrives(t *testing.T) {
	well, sick := healthOf(t, "g1", 4, ""), healthOf(t, "g2", 3, "", gres.Finding{Severity: gres.Error, Code: "new", Message: "\x1b[2J"})
	bare := strings.TrimPrefix(sick, "g2: ")
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(bare), "", "  "); err != nil {
		t.Fatal(err)
	}
	want := gresgen(well+sick, "merge").expect(t, 0, "error: ?[2J [new]").out
	for _, input := range []string{sick + well + sick, indented.String() + well, well + strings.ReplaceAll(bare, "\n", "\r\n")} {
		if got := gresgen(input, "merge"); got.out != want || got.code != 0 {
			t.Errorf("%q gives\n%s", input, got)
		}
	}
	for input, says := range map[string]string{
		sick[:70] + "\n":                "stdin:1: the record of g2 is cut off",
		"g2: " + sick[50:]:              "the record of g2 is missing its beginning",
		sick + healthOf(t, "g2", 4, ""): "stdin:2: a second record of g2 differs",
		strings.Replace(sick, `"version":1`, `"version":2`, 1): "health record of version 2",
		strings.Replace(sick, `:3,`, `:"3",`, 1):               "the record of g2 is unusable",
		strings.Replace(sick, `"g2"`, `"g[2-9]"`, 1):           "is not a node name",
	} {
		gresgen(input+well, "merge").expect(t, exitUsage, says, "Health of ")
	}
}

func TestHeadingsAreNoNoise(t *testing.T) {
	record := fixtureRecord(t, "mi210")
	for _, rule := range []string{strings.Repeat("-", 15), strings.Repeat("-", 16)} {
		block := func(hosts, text string) string { return rule + "\n" + hosts + "\n" + rule + "\n" + text + "\n" }
		good := block("g1", named(record, "g1")) + block("c1", strings.TrimSpace(capture(t, sim.Fixtures["mi210"]())))
		if r := gresgen(good, "merge").expect(t, 0, "c1,g1"); r.err != "" {
			t.Errorf("the headings give %s", r.err)
		}
		gresgen(good+block("g[2-3] (2)", "bash: gresgen: command not found")+block("pdsh@sms", "g4: ssh exited with exit code 255"),
			"merge").
			expect(t, 0, "skipped 2 lines", "g[2-3]: bash: gresgen: command not found", "warning: g4: ssh exited")
	}
}

func TestSilence(t *testing.T) {
	dir, record := t.TempDir(), fixtureRecord(t, "mi210")
	write(t, dir, "gres.conf", includeLine)
	conf := write(t, dir, "slurm.conf", slurmHead+"NodeName=g[1-6] Gres=gpu:4\nNodeName=cpu\n")
	check := func(answers string, flags ...string) result {
		return gresgen("", append([]string{"check", "--slurm-conf", conf, "--from", write(t, dir, "answers", answers)}, flags...)...)
	}
	check(fleetOf(t, "g1", record)).expect(t, 0, "g[2-6]\n  warning: unchecked")
	check(fleetOf(t, "g1", record), "--require-answers").expect(t, exitFound, "g[2-6]\n  error: unchecked")
	check(fleetOf(t, "g1", capture(t, sim.Fixtures["mi210"]())), "--require-answers").expect(t, exitFound, "g[2-6]\n  error")
	check(fleetOf(t, "g[1-6]", record), "--require-answers").expect(t, 0, "cpu\n  info: unchecked")
	check("").expect(t, exitUsage, "no node answered")
	check("g1: bash: gresgen: command not found\n").expect(t, exitUsage, "no node answered", "g1: bash: gresgen: command not found")
	gresgen("", "check", "--require-answers", "--slurm-conf", conf).expect(t, exitUsage, "needs --from")
	gresgen(record, "check", "--require-answers", "--from", "-", "--gres-conf", dir+"/gres.conf").expect(t, exitUsage, "--slurm-conf")
}

func TestMondayMorning(t *testing.T) {
	status := func(phase, since, next string, needsPerson bool, faults ...string) string {
		why := map[bool]string{true: "xid 0000:30:00.0: Xid 79"}[next != ""]
		return fmt.Sprintf(`,"time":"2026-03-09T08:00:00Z","phase":%q,"since":"2026-03-%s:00:00Z","why":%q,"next":%q,"needs_person":%t,`+
			`"history":[{"pci":"0000:30:00.0","faults":[%s]}]`, phase, since, why, next, needsPerson, strings.Join(faults, ","))
	}
	past := func(when, severity, message string) string {
		return fmt.Sprintf(`{"time":"2026-03-%s:00:00Z","severity":%q,"code":%[2]q,"message":%q,"jobs":["7"]}`, when, severity, message)
	}
	corrected := func(count int) gres.Finding {
		return gres.Finding{Severity: gres.Warning, Code: codes.ECCCorrectable, Device: "0000:14:00.0",
			Message: fmt.Sprintf("corrected errors (%d)", count)}
	}
	resume := func(node string) string { return "run `scontrol update nodename=" + node + " state=resume`" }
	answers := healthOf(t, "g1", 4, status("drained", "07T03", resume("g1"), true, past("07T03", "error", "Xid 79"))) +
		healthOf(t, "g2", 4, status("drained", "06T23", resume("g2"), true)) +
		healthOf(t, "g3", 4, status("barred", "08T04", "replace the GPU", true)) +
		healthOf(t, "g4", 4, status("quiet", "09T07", "gresgen returns it", false)) +
		healthOf(t, "g5", 4, status("in-service", "08T02", "", false, past("01T00", "error", "too old"), past("08T01", "error", "Xid 119"),
			past("08T05", "warning", "a reset"), past("08T06", "warning", "another reset"))) +
		healthOf(t, "g6", 4, "", corrected(3)) + healthOf(t, "g7", 4, "", corrected(7)) + healthOf(t, "g8", 4, "", corrected(4100000))
	golden(t, "testdata/golden/fleet-phases.txt", gresgen(answers, "merge").String())
	gresgen(answers, "merge", "--format", "json").expect(t, 0, `"faulty":4,"warned":3`, `"returned":1`,
		`"phases":[{"nodes":"g3","count":1,"phase":"barred"`, `"recent":[{"node":"g5","pci":"0000:30:00.0","time":"2026-03-08T01:00:00Z"`)
}

func TestPowerSavingInAFleet(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "gres.conf", includeLine)
	conf := write(t, dir, "slurm.conf", slurmHead+"NodeName=g[1-6] Gres=gpu:4\nSuspendProgram=/a\nResumeProgram=/b\n"+
		"PartitionName=p Nodes=g[4-6] SuspendTime=60\n")
	gresgen(fleetOf(t, "g[1-6]", fixtureRecord(t, "mi210")), "--config", write(t, dir, "gresgen.conf", "drain = yes\nundrain = yes"),
		"check", "--slurm-conf", conf, "--slurm-release", "25.05", "--from", "-").expect(t, 0, "never wake it", "SuspendExcStates=DRAIN")
}
