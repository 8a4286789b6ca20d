package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

// fleetOf returns answers as pdsh prints them. Its arguments are pairs of a host list and a record.
func fleetOf(t *testing.T, listsAndRecords ...string) string {
	t.Helper()
	var b strings.Builder
	for pair := range slices.Chunk(listsAndRecords, 2) {
		list, err := slurmconf.ParseHostList(pair[0])
		if err != nil {
			t.Fatal(err)
		}
		names, _ := list.Expand()
		for _, name := range names {
			for line := range strings.Lines(strings.Replace(named(pair[1], name), "\nnode c1\n", "\nnode "+name+"\n", 1)) {
				b.WriteString(name + ": " + strings.TrimSuffix(line, "\n") + "\n")
			}
		}
	}
	return b.String()
}

func fixtureRecord(t *testing.T, fixture string) string { return recordOf(t, sim.Fixtures[fixture]()) }

// withGPUs is the record of an AMD fixture that has only its first GPUs.
func withGPUs(t *testing.T, fixture string, count int) string {
	n := sim.Fixtures[fixture]()
	n.AMD = n.AMD[:count]
	maps.DeleteFunc(n.XGMI, func(pair [2]int, _ int) bool { return pair[1] >= count })
	return recordOf(t, n)
}

func edited(t *testing.T, record string, edit func(*gres.Node)) string {
	t.Helper()
	n, err := gres.Decode([]byte(record))
	if err != nil {
		t.Fatal(err)
	}
	edit(n)
	data, _ := json.Marshal(n)
	return string(data)
}

const handWrittenSlurmConf = `ClusterName=site
GresTypes=gpu,nic,mps
AccountingStorageTRES=gres/gpu,gres/gpu:MI250,gres/gpu:v100
NodeName=DEFAULT Sockets=2 ThreadsPerCore=2 Weight=10
# Rack 1
NodeName=g[01-12] NodeAddr=10.0.0.[21-26,1-6] CoresPerSocket=64 ThreadsPerCore=1 RealMemory=520000 \
    Gres=nic:4,gpu:MI250:8,mps:800 Features=rack1,ib CoreSpecCount=2 MemSpecLimit=8192  # bought in 2023
Include more.conf
PartitionName=all Nodes=ALL TRESBillingWeights="CPU=1.0,GRES/gpu:mi210=2,GRES/gpu:k80=1"
`

// handWrittenSite returns the folder of a site with mistakes, a broken node and a silent one, and its answers.
func handWrittenSite(t *testing.T) (dir, answers string) {
	dir = t.TempDir()
	write(t, dir, "slurm.conf", handWrittenSlurmConf)
	write(t, dir, "more.conf", "NodeName=m[1-4] CoresPerSocket=8 RealMemory=400000 Gres=gpu:mi210:2\nNodeName=cpu[1-2] CoresPerSocket=4\n")
	write(t, dir, "gres.conf", `# By hand.
NodeName=g[01-06] Name=gpu Type=MI250 File=/dev/dri/renderD[129-136] Flags=amd_gpu_env
NodeName=g[07-12] Name=gpu Type=MI250 File=/dev/dri/renderD[129-136] Flags=amd_gpu_env
NodeName=g[01-12] Name=nic Count=4
NodeName=g[01-12] Name=mps Count=800
NodeName=m[1-4] Name=gpu Type=mi210 File=/dev/dri/renderD[128-129] Flags=amd_gpu_env # two for now
`)
	good := fixtureRecord(t, "mi250x")
	return dir, fleetOf(t, "g[01-02,04-05]", good, "g03", withMemory(good, 65536), "g[06-07,10-11]", withMemory(good, 7), "g08",
		withGPUs(t, "mi250x", 7),
		"g12", capture(t, sim.Fixtures["mi250x"]()), "m[1-4]", fixtureRecord(t, "mi210"), "cpu1,login", fixtureRecord(t, "cpu-only")) +
		"g09: bash: gresgen: command not found\npdsh@sms: g09: ssh exited with exit code 127\n"
}

func TestCheckOfAFleet(t *testing.T) {
	dir, answers := handWrittenSite(t)
	conf, file := dir+"/slurm.conf", write(t, dir, "answers", answers)
	r := gresgen("", "check", "--from", file, "--slurm-conf", conf).expect(t, exitFound)
	golden(t, "testdata/golden/fleet-check.txt", strings.ReplaceAll(r.String(), dir+"/", ""))

	half := strings.Index(answers, "g08: ")
	first, second := write(t, dir, "parts/1", answers[:half]), write(t, dir, "parts/2", answers[half:])
	for _, from := range [][]string{{"-"}, {dir + "/parts"}, {first, second}} {
		if got := gresgen(answers, slices.Concat([]string{"check", "--slurm-conf", conf, "--from"}, from)...); got.out != r.out ||
			got.code != r.code {
			t.Errorf("--from %s gives\n%s", from, got)
		}
	}
	gresgen(answers, "check", "--from", "-", "--slurm-conf", conf, "--format", "json").expect(t, exitFound, `"format":"gresgen-check"`,
		`"nodes":17`, `"nodes":"m[1-4]"`)
	gresgen(answers[:len(answers)/2], "check", "--from", "-", "--slurm-conf", conf).expect(t, exitUsage, "is cut off")
	gresgen(answers, "check", "--from", "-", "--gres-conf", dir+"/gres.conf").expect(t, exitFound, "without slurm.conf", "renderD136")
	gresgen(answers, "check", "--from", "-", "--slurm-conf", conf, "--gres-conf", dir+"/none").expect(t, exitUsage, "/none")
	gresgen("", "check", "stray").expect(t, exitUsage, "--from stray")
}

// A node gets the verdict in a fleet that it gets alone.
func TestFleetAndSingleChecksAgree(t *testing.T) {
	verdictOf := func(r result) (codes []string) {
		var report struct{ Findings []gres.Finding }
		if err := json.Unmarshal([]byte(r.out), &report); err != nil {
			t.Fatal(r)
		}
		for _, f := range report.Findings {
			if f.Severity != gres.Info {
				codes = append(codes, fmt.Sprint(f.Code, f.Position, f.Effect))
			}
		}
		slices.Sort(codes)
		return codes
	}
	for fixture := range sim.Fixtures {
		from, dir := snapshotOf(t, fixture), t.TempDir()
		conf := write(t, dir, "slurm.conf", "GresTypes=gpu\n"+gresgen("", "detect", "--format", "node", "--from", from).out)
		own := gresgen("", "detect", "--format", "gres", "--from", from).out
		for _, gresConf := range []string{own, "", "AutoDetect=rsmi\n", "Include /run/gresgen/gres.conf\n",
			strings.ReplaceAll(own, "D12", "D22"), own + own} {
			write(t, dir, "gres.conf", gresConf)
			alone := gresgen("", "check", "--format", "json", "--slurm-conf", conf, "--from", from)
			among := gresgen(contentOf(t, from), "check", "--format", "json", "--slurm-conf", conf, "--from", "-")
			if diff := cmp.Diff(verdictOf(alone), verdictOf(among)); diff != "" || alone.code != among.code {
				t.Errorf("%s with %.80q (-alone +among):\n%s", fixture, gresConf, diff)
			}
		}
	}
}

func TestEqualMistakesOnLinesOfTheirOwnFold(t *testing.T) {
	dir := t.TempDir()
	var nodes, lines strings.Builder
	for i := 1; i <= 30; i++ {
		fmt.Fprintf(&nodes, "NodeName=g%d NodeHostname=host%d.example.org Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:4\n", i, i)
		fmt.Fprintf(&lines, "NodeName=g%d Name=gpu File=/dev/dri/renderD[128-130,140] Flags=amd_gpu_env\n", i)
	}
	write(t, dir, "gres.conf", lines.String())
	r := gresgen(fleetOf(t, "host[1-30]", fixtureRecord(t, "mi210")), "check", "--from", "-", "--slurm-conf",
		write(t, dir, "slurm.conf", "GresTypes=gpu\n"+nodes.String()))
	r.expect(t, exitFound, "g[1-30]\n", "gres.conf:1: /dev/dri/renderD140", "line 9 and 21 more", "30 nodes: 2 errors")
}

func TestReportFindsOddCardsWidthsAndVBIOS(t *testing.T) {
	good := edited(t, fixtureRecord(t, "mi250x"), func(n *gres.Node) {
		for i := range n.GPUs {
			n.GPUs[i].VBIOS, n.GPUs[i].Lanes = "113-A", 16
		}
	})
	odd := func(edit func(*gres.Node)) string { return edited(t, good, edit) }
	answers := fleetOf(t, "g[01-10]", good,
		"g11", odd(func(n *gres.Node) { n.Ports[0].Mbps = 25000 }),
		"g12", odd(func(n *gres.Node) { n.Ports[0].Up = false }),
		"g13", odd(func(n *gres.Node) { n.NICs, n.Ports = n.NICs[1:], n.Ports[1:] }),
		"g14", odd(func(n *gres.Node) { n.GPUs[1].Lanes = 4 }),
		"g15", odd(func(n *gres.Node) { n.GPUs[2].VBIOS = "113-B" }),
		"g16", odd(func(n *gres.Node) { // as the first release wrote it
			n.Ports = nil
			for i := range n.GPUs {
				n.GPUs[i].VBIOS, n.GPUs[i].Lanes = "", 0
			}
		}))
	golden(t, "testdata/golden/outliers.txt", gresgen(answers, "merge").String())
}

func TestSkippedLinesNameTheirHosts(t *testing.T) {
	noise := `m098: Welcome!
m098: gresgen: command not found
pdsh@sms: m098: ssh exited with exit code 127
m099: gresgen: command not found
m100: ssh: connect to host m100 port 22: No route to host
m101: ssh: connect to host m101 port 22: No route to host
clush: m102: exited with exit code 255
g1: Warning: Permanently added 'g1' (ED25519) to the list of known hosts.
`
	answers := noise + fleetOf(t, "g1", fixtureRecord(t, "mi210"))
	r := gresgen(answers, "merge").expect(t, 0, "skipped 8 lines", "m[098-099]: gresgen: command not found",
		"m[100-101]: ssh: connect to host HOST port 22", "m102: exited")
	if !strings.HasSuffix(r.err, "known hosts.\n") {
		t.Errorf("a host that answered does not come last:\n%s", r.err)
	}
	gresgen(answers, "merge", "--format", "json").expect(t, 0, `"noise_lines":8`,
		`{"hosts":"m[098-099]","file":"stdin","line":2,"text":"gresgen: command not found","answered":false}`)
}

func TestAnswersAsTheyArrive(t *testing.T) {
	record, snap := fixtureRecord(t, "mi250x"), capture(t, sim.Fixtures["mi250x"]())
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(record), "", "  "); err != nil {
		t.Fatal(err)
	}
	const warning = "Warning: Permanently added 'c1' (ED25519) to the list of known hosts.\n"
	amid := func(text, line string) string {
		middle := len(text)/2 + strings.Index(text[len(text)/2:], "\n") + 1
		return text[:middle] + line + text[middle:]
	}
	want := gresgen(record, "merge", "--format", "gres").expect(t, 0, "NodeName=c1 ").out
	for _, input := range []string{
		"{ Authorised users only }\n" + record, "{\n  Welcome to the cluster\n}\n" + record, "{{{ motd\n" + record, "{\n" + record,
		"{Notice: it's \"open\n" + snap,
		amid(snap, warning), amid(indented.String(), warning), amid(snap, "Connection to c1 closed.\n"),
		fleetOf(t, "c1", amid(snap, warning)),
	} {
		if got := gresgen(input, "merge", "--format", "gres"); got.out != want || got.code != 0 {
			t.Errorf("%.100q gives\n%s", input, got)
		}
	}

	other := fleetOf(t, "c2", record)
	for _, rest := range []string{record[1:], record[30:], record[1024:], record[len(record)-200:],
		snap[strings.Index(snap, "\nfile ")+1:], indented.String()[900:]} {
		gresgen(other+fleetOf(t, "c1", rest), "merge").expect(t, exitUsage, "stdin:", "the record of c1 is missing its beginning")
		gresgen(rest+"\n"+other, "merge").expect(t, exitUsage, "is missing its beginning")
	}

	dir := t.TempDir()
	clean := gresgen("", "topo", "--from", write(t, dir, "s", snap)).expect(t, 0)
	for _, mail := range []string{"Hello,\n\nhere it is:\n" + snap + "\n-- \nThe admins\n", "```\n" + snap + "```\n", amid(snap, warning),
		fleetOf(t, "c1", snap)} {
		if got := gresgen("", "topo", "--from", write(t, dir, "s", mail)); got != clean {
			t.Errorf("%.100q gives\n%s", mail, got)
		}
	}
	gresgen("", "topo", "--from", write(t, dir, "s", snap+snap)).expect(t, exitUsage, "one node's snapshot")
}
