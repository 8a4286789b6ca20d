package main

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/tests/sim"
)

// applyPatch applies the patch for a site as an admin would, and demands that a second one is empty.
func applyPatch(t *testing.T, dir, answers string) result {
	t.Helper()
	sim.Need(t, "patch")
	args := []string{"merge", "--format", "patch", "--slurm-conf", dir + "/slurm.conf"}
	r := gresgen(answers, args...).expect(t, 0)
	runPatch(t, dir, r.out)
	if again := gresgen(answers, args...); again.out != "" || again.code != 0 {
		t.Errorf("after\n%s\ncomes\n%s", r.out, again)
	}
	return r
}

func runPatch(t *testing.T, dir, diff string, flags ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "patch", append(flags, "-p1", "--fuzz=0", "--batch")...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(diff)
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "offset") {
		t.Fatalf("patch: %v: %s\n%s", err, out, diff)
	}
}

func TestPatchOfAFleet(t *testing.T) {
	dir, answers := handWrittenSite(t)
	r := applyPatch(t, dir, answers)
	golden(t, "testdata/golden/fleet-patch.txt", strings.ReplaceAll(r.String(), dir+"/", ""))

	var healthy strings.Builder
	for line := range strings.Lines(answers) {
		if !strings.HasPrefix(line, "g08: ") && !strings.HasPrefix(line, "m") {
			healthy.WriteString(line)
		}
	}
	gresgen(healthy.String(), "check", "--from", "-", "--slurm-conf", dir+"/slurm.conf").expect(t, 0, "0 errors")
	runPatch(t, dir, r.out, "-R")
	if got := contentOf(t, dir+"/slurm.conf"); got != handWrittenSlurmConf {
		t.Errorf("the way back gives\n%s", got)
	}
	gresgen(answers, "merge", "--format", "patch").expect(t, exitUsage, "needs --slurm-conf")
	gresgen(answers, "merge", "--scripts", "--slurm-conf", dir+"/slurm.conf").expect(t, exitUsage, "--scripts needs --format patch")
}

// patchCase is a site, and what a patch makes of it. A wanted file of "" stays as it is.
type patchCase struct {
	name               string
	answers            []string
	slurm, wantSlurm   string
	gresConf, wantGres string
	// mention must be printed, and never must not.
	mention, never string
}

const (
	slurmHead   = "GresTypes=gpu\nNodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2\n"
	includeLine = "Include /run/gresgen/gres.conf\n"
	rightGPUs   = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]"
)

func TestPatchCases(t *testing.T) {
	four, three, two := fixtureRecord(t, "mi210"), withGPUs(t, "mi210", 3), withGPUs(t, "mi210", 2)
	partitioned := fixtureRecord(t, "mi300x-cpx")
	unbound := edited(t, three, func(n *gres.Node) {
		n.LeftOut = []gres.GPU{{Vendor: gres.AMD, PCI: "0000:ee:00.0", DeviceID: n.GPUs[0].DeviceID, Omitted: gres.OmitNoDriver}}
	})
	runPatchCases(t, []patchCase{
		{name: "right already", answers: []string{"g[1-2]", four},
			slurm: slurmHead + "NodeName=g[1-2] Gres=gpu:MI210:4 RealMemory=1000\n", gresConf: includeLine},
		{name: "no GPUs anywhere", answers: []string{"c1", fixtureRecord(t, "cpu-only")}, slurm: "NodeName=c1\n"},
		{name: "new GPU nodes", answers: []string{"g[1-2]", four},
			slurm: "NodeName=g[1-3] Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 # new", wantGres: includeLine,
			mention: "g3: left as it is: did not answer",
			wantSlurm: "GresTypes=gpu\nNodeName=g[1-2] Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:mi210:4 # new\n" +
				"NodeName=g3 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 # new\n"},
		{name: "all inherit", answers: []string{"g[1-2]", four}, gresConf: includeLine,
			slurm: slurmHead +
				"NodeName=default RealMemory=600000 Gres=gpu:2\nNodeName=g1\nNodeName=g2\nNodeName=x RealMemory=1 Gres=gpu:1\n",
			wantSlurm: slurmHead +
				"NodeName=default RealMemory=514601 Gres=gpu:4\nNodeName=g1\nNodeName=g2\nNodeName=x RealMemory=1 Gres=gpu:1\n"},
		{name: "a silent node inherits", answers: []string{"g1", four}, gresConf: includeLine,
			slurm: slurmHead + "NodeName=DEFAULT Gres=gpu:2,nic:1\nNodeName=g1\nNodeName=g2\n",
			wantSlurm: strings.Replace(slurmHead, "=gpu", "=gpu,nic", 1) +
				"NodeName=DEFAULT Gres=gpu:2,nic:1\nNodeName=g1 Gres=gpu:4,nic:1\nNodeName=g2\n"},
		{name: "a few MiB split no line", answers: []string{"g1", four, "g2", withMemory(four, 50)}, gresConf: includeLine,
			slurm:     slurmHead + "NodeName=g[1-2] RealMemory=515600 Gres=gpu:4\n",
			wantSlurm: slurmHead + "NodeName=g[1-2] RealMemory=514551 Gres=gpu:4\n"},
		{name: "lists go with the names", answers: []string{"g[1,3]", four, "g2", withMemory(four, 15625)}, gresConf: includeLine,
			mention: "g2: the patch lowers RealMemory",
			slurm: slurmHead + "NodeName=g[3,1-2] NodeHostname=b,a,z NodeAddr=10.0.0.[1-3] Port=[7001-7003] " +
				"RealMemory=510000 Gres=gpu:4\n",
			wantSlurm: slurmHead + "NodeName=g3,g1 NodeHostname=b,a NodeAddr=10.0.0.[1-2] Port=[7001-7002] RealMemory=510000 Gres=gpu:4\n" +
				"NodeName=g2 NodeHostname=z NodeAddr=10.0.0.3 Port=7003 RealMemory=498976 Gres=gpu:4\n"},
		{name: "as people save it", answers: []string{"g1", four},
			slurm:     "\ufeffgrestypes = GPU\r\n\tnodename=g1\tsockets=2 corespersocket=8 \\\r\n threadspercore=2 gres = \"GPU:2\"\r\n",
			wantSlurm: "grestypes = gpu\r\n\tnodename=g1\tsockets=2 corespersocket=8 \\\r\n threadspercore=2 gres = \"gpu:4\"\r\n",
			gresConf:  "# mine\r\nname=gpu file=/dev/dri/renderD[128-131]", wantGres: "# mine\r\nInclude /run/gresgen/gres.conf\r\n"},
		{name: "too many CPUs", answers: []string{"g1", four}, gresConf: includeLine, mention: "from 64 CPUs in 2×16 cores to 32 CPUs",
			slurm:     slurmHead + "NodeName=g1 Procs=64 CoresPerSocket=16 Gres=gpu:4\n",
			wantSlurm: slurmHead + "NodeName=g1 Procs=32 CoresPerSocket=8 Gres=gpu:4\n"},
		{name: "another model takes the site's spelling", answers: []string{"g[1-2]", four}, gresConf: includeLine,
			slurm:     slurmHead + "NodeName=g1 Gres=gpu:MI210:4\nNodeName=g2 Gres=gpu:mi100:8 Feature=old,gfx908,vram32g\n",
			wantSlurm: slurmHead + "NodeName=g1 Gres=gpu:MI210:4\nNodeName=g2 Gres=gpu:MI210:4 Feature=old,gfx90a,vram64g\n"},
		{name: "a type that only gres.conf had", answers: []string{"g1", four},
			gresConf: "Name=gpu Type=MI210 File=/dev/dri/renderD[128-131]\n", wantGres: includeLine,
			slurm: slurmHead + "NodeName=g1 Gres=gpu:4\n", wantSlurm: slurmHead + "NodeName=g1 Gres=gpu:MI210:4\n"},
		{name: "a line for all stays for the silent", answers: []string{"g1", four},
			slurm:    slurmHead + "NodeName=g[1-3] Gres=gpu:mi210:4\nNodeName=cpu\n",
			gresConf: rightGPUs + "\n", wantGres: "NodeName=g[2-3] " + rightGPUs + "\n" + includeLine},
		{name: "AutoDetect by name", answers: []string{"g1", four}, slurm: slurmHead + "NodeName=g[1-2] Gres=gpu:mi210:4\n",
			gresConf: "NodeName=g[1-2] AutoDetect=rsmi\n", wantGres: "NodeName=g2 AutoDetect=rsmi\n" + includeLine},
		{name: "AutoDetect that is needed", answers: []string{"g1", four},
			slurm:    slurmHead + "GpuFreqDef=high\nNodeName=g1 Gres=gpu:mi210:4\n",
			gresConf: "AutoDetect=rsmi\n", mention: "g1: left as it is: the hook would turn AutoDetect off"},
		{name: "flags of the site's", answers: []string{"g1", four}, slurm: slurmHead + "NodeName=g1 Gres=gpu:mi210:4\n",
			gresConf: rightGPUs + " Flags=amd_gpu_env,opencl_env\n", mention: "would lose Flags=opencl_env"},
		{name: "a wrong line of another GRES", answers: []string{"g1", four}, mention: "the patch does not correct this",
			slurm:    strings.Replace(slurmHead, "=gpu", "=gpu,shard", 1) + "NodeName=g1 Gres=gpu:mi210:4,shard:4\n",
			gresConf: rightGPUs + "\nName=shard Count=4 File=/dev/dri/renderD140\n",
			wantGres: "Name=shard Count=4 File=/dev/dri/renderD140\n" + includeLine},
		{name: "undeclared", answers: []string{"g[1-3]", four}, gresConf: includeLine, mention: "g[2-3]: the patch declares",
			slurm: slurmHead + "NodeName=g1 Gres=gpu:MI210:4\n",
			wantSlurm: strings.Replace(slurmHead, "\n",
				"\nNodeName=g[2-3] CPUs=32 Boards=1 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2 "+
					"RealMemory=514601 Gres=gpu:MI210:4 Features=amd,gfx90a,vram64g\n", 1) +
				"NodeName=g1 Gres=gpu:MI210:4\n"},
		{name: "dynamic", answers: []string{"g1", four}, slurm: "GresTypes=gpu\nMaxNodeCount=9\n", gresConf: includeLine},

		{name: "a lone node lacks GPUs", answers: []string{"g1", two}, slurm: slurmHead + "NodeName=g1 Gres=gpu:4\n",
			mention: "g1: left as it is: it has 2 GPUs, and Gres= declares 4"},
		{name: "many lack one GPU", answers: []string{"g[1-5]", four, "g[6-9]", three}, slurm: slurmHead + "NodeName=g[1-9] Gres=gpu:4\n",
			gresConf: includeLine, mention: "g[6-9]: left as it is"},
		{name: "a new node lacks one", answers: []string{"g[1-2]", four, "g3", three}, gresConf: includeLine,
			mention: "g3: left as it is: it has 3 GPUs, but similar nodes have 4",
			slurm:   slurmHead + "NodeName=g[1-3]\n", wantSlurm: slurmHead + "NodeName=g[1-2] Gres=gpu:mi210:4\nNodeName=g3\n"},
		{name: "a new node lacks half", answers: []string{"g[1-5]", four, "g6", two}, gresConf: includeLine, mention: "g6: left as it is",
			slurm: slurmHead + "NodeName=g[1-6]\n", wantSlurm: slurmHead + "NodeName=g[1-5] Gres=gpu:mi210:4\nNodeName=g6\n"},
		{name: "all GPUs are gone", answers: []string{"g[1-5]", withGPUs(t, "mi210", 0)},
			slurm: slurmHead + "NodeName=g[1-5] Gres=gpu:4\n", mention: "it has 0 GPUs"},
		{name: "a GPU without its driver", answers: []string{"g[1-5]", unbound}, slurm: slurmHead + "NodeName=g[1-5]\n",
			mention: "0000:ee:00.0 is not usable (no-driver)"},
		{name: "partitions are missing", answers: []string{"g[1-5]", partitioned}, slurm: slurmHead + "NodeName=g[1-5] Gres=gpu:64\n",
			mention: "63 of the node's 64"},
		{name: "newly partitioned", answers: []string{"g1", partitioned}, gresConf: includeLine,
			slurm:     slurmHead + "NodeName=g1 Gres=gpu:mi300x:8 Features=spx\n",
			wantSlurm: slurmHead + "NodeName=g1 Gres=gpu:mi300x_cpx:63 Features=cpx\n"},
		{name: "half filled by design", answers: []string{"g[1-4]", four, "g[5-8]", two}, gresConf: includeLine,
			slurm:     slurmHead + "NodeName=g[1-8] Gres=gpu:4\n",
			wantSlurm: slurmHead + "NodeName=g[1-4] Gres=gpu:4\nNodeName=g[5-8] Gres=gpu:2\n"},
		{name: "the count is wrong for all", answers: []string{"g[1-2]", four}, gresConf: includeLine,
			slurm: slurmHead + "NodeName=g[1-2] Gres=gpu:8\n", wantSlurm: slurmHead + "NodeName=g[1-2] Gres=gpu:4\n"},
	})
}

func runPatchCases(t *testing.T, cases []patchCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, "slurm.conf", c.slurm)
			if c.gresConf != "" {
				write(t, dir, "gres.conf", c.gresConf)
			}
			r := applyPatch(t, dir, fleetOf(t, c.answers...)).expect(t, 0, c.mention)
			if c.never != "" && strings.Contains(r.err, c.never) {
				t.Errorf("unwanted %q in:\n%s", c.never, r)
			}
			expectFiles(t, dir, cmp.Or(c.wantSlurm, c.slurm), cmp.Or(c.wantGres, c.gresConf))
			runPatch(t, dir, r.out, "-R")
			expectFiles(t, dir, c.slurm, c.gresConf)
		})
	}
}

func expectFiles(t *testing.T, dir, slurmConf, gresConf string) {
	t.Helper()
	for name, want := range map[string]string{"slurm.conf": slurmConf, "gres.conf": gresConf} {
		if got, _ := os.ReadFile(dir + "/" + name); string(got) != want {
			t.Errorf("%s is\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestPatchOfOddFiles(t *testing.T) {
	answers, dir := fleetOf(t, "g1", fixtureRecord(t, "mi210")), t.TempDir()
	const conf = "GresTypes=gpu\nNodeName=g1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2\n"
	target := write(t, dir, "kept here/site.conf", conf)
	if err := os.Symlink(target, dir+"/slurm.conf"); err != nil {
		t.Fatal(err)
	}
	applyPatch(t, dir, answers).expect(t, 0, "kept here/site.conf")

	patchOf := func(content string) result {
		return gresgen(answers, "merge", "--format", "patch", "--slurm-conf", write(t, dir, "other/slurm.conf", content))
	}
	patchOf("Include "+write(t, dir, "outside.conf", conf)).expect(t, 0, "outside.conf lies outside", "+++ b/../outside.conf")
	patchOf(strings.ReplaceAll(conf, "\n", "\r")).expect(t, exitUsage, "slurm.conf: ", "bare CR")
	patchOf("\xff\xfe"+strings.Join(strings.Split(conf, ""), "\x00")+"\x00").expect(t, exitUsage, "slurm.conf: ", "UTF-16")
}

// The patched files are read back in memory, with the lines that they really have.
func TestPatchNeedsNoTemporaryFolder(t *testing.T) {
	answers, dir := fleetOf(t, "g1", fixtureRecord(t, "mi210")), t.TempDir()
	write(t, dir, "slurm.conf", slurmHead+"NodeName=g1 Gres=gpu:mi210:4\n")
	write(t, dir, "gres.conf", "\ufeff"+includeLine+"# A comment\nInclude gone.conf\n")
	t.Setenv("TMPDIR", dir+"/none")
	applyPatch(t, dir, answers).expect(t, 0, "-\ufeffInclude", "does not correct this: "+dir+"/gres.conf:3: cannot include")
}

// Whatever is declared for any kind of node, the patch leaves no error that it could have mended, and loses no key.
func TestPatchOfEveryFixture(t *testing.T) {
	for fixture := range sim.Fixtures {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			record := fixtureRecord(t, fixture)
			answers := fleetOf(t, "g[1-4]", record)
			for _, declared := range []string{"", "Gres=gpu:1", "Gres=gpu:k80:2,nic:2", "Gres=gpu:tesla:1,shard:64",
				"CPUs=4096 RealMemory=99999999"} {
				dir := t.TempDir()
				write(t, dir, "cgroup.conf", "ConstrainDevices=yes\n")
				write(t, dir, "gres.conf", "NodeName=g[1-4] Name=gpu File=/dev/nvidia[100-163]\n")
				conf := write(t, dir, "slurm.conf", "TaskPlugin=task/cgroup\nNodeName=g[1-4] Weight=7 "+declared+" TmpDisk=9\n")
				r := applyPatch(t, dir, answers)
				after := gresgen(answers, "check", "--from", "-", "--slurm-conf", conf)
				warned := strings.Contains(r.err, "after the patch: ")
				handedOver := !strings.Contains(contentOf(t, dir+"/gres.conf"), "nvidia")
				if text := contentOf(t, conf); handedOver && !warned && after.code != 0 || !strings.Contains(text, " Weight=7 ") ||
					!strings.Contains(text, " TmpDisk=9") {
					t.Errorf("%s with %q gets\n%s\nand then\n%s", fixture, declared, r, after)
				}
				if !handedOver && strings.Contains(record, `"gpus":[{`) && !strings.Contains(r.err, "left as it is") {
					t.Errorf("%s with %q is left out without a word:\n%s", fixture, declared, r)
				}
			}
		})
	}
}

func FuzzPatch(f *testing.F) {
	record := contentOf(f, "../../gres/testdata/node-v1.json")
	answers := named(record, "g01") + named(record, "g03") + withMemory(named(record, "m2"), 9000)
	f.Add(handWrittenSlurmConf, "Name=gpu Type=MI250 \\\n File=/dev/dri/renderD[128-135] # all\nNodeName=m[1-2] AutoDetect=rsmi")
	f.Add("NodeName=DEFAULT Gres=\"\" CPUs=999\r\nNodeName=g[01-03],m2 Port=[1-4] Features=gfx908", "\ufeffAutoDetect=nvml\n")
	f.Fuzz(func(t *testing.T, slurmConf, gresConf string) {
		if strings.Contains(strings.ToLower(slurmConf+gresConf), "include /") { // It could name any file of this machine.
			return
		}
		dir := t.TempDir()
		write(t, dir, "gres.conf", gresConf)
		conf := write(t, dir, "slurm.conf", slurmConf)
		if r := gresgen(answers, "merge", "--format", "patch", "--slurm-conf", conf); r.code != 0 &&
			(r.code != exitUsage || r.out != "") || strings.Contains(r.err, "\x1b") {
			t.Fatalf("%q", r)
		}
		if r := gresgen(answers, "check", "--from", "-", "--slurm-conf", conf); r.code > exitUsage ||
			strings.ContainsAny(r.String(), "\x1b\x00") {
			t.Fatalf("%q", r)
		}
	})
}
