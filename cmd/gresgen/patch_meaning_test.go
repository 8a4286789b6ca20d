package main

import (
	"os"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestPatchKeepsWhatIsTheSites(t *testing.T) {
	four, partitioned := []string{"g1", fixtureRecord(t, "mi210")}, []string{"g1", fixtureRecord(t, "mi300x-cpx")}
	node := func(keys string) string { return slurmHead + "NodeName=g1 " + keys + "\n" }
	gpus := func(gpuType, minors string) string {
		return "Name=gpu Type=" + gpuType + " File=/dev/dri/renderD[" + minors + "]\n"
	}
	renamed := edited(t, four[1], func(n *gres.Node) {
		for i := range n.GPUs {
			n.GPUs[i].Type = "1080ti" // as [types] has it
		}
	})
	runPatchCases(t, []patchCase{
		{name: "the last GPU withheld", answers: four, slurm: node("Gres=gpu:mi210:3"), gresConf: gpus("mi210", "128-130"),
			mention: "set `exclude = renderD131` in"},
		{name: "the first GPU withheld", answers: four, slurm: node("Gres=gpu:mi210:3"), gresConf: gpus("mi210", "129-131"),
			mention: "`exclude = renderD128` and `force_exclude = yes`"},
		{name: "withheld, though declared", answers: four, slurm: node("Gres=gpu:mi210:4"), gresConf: gpus("mi210", "128-130"),
			mention: "your lines leave out"},
		{name: "withheld by its type", answers: four, slurm: node("Gres=gpu:mi210:3"),
			gresConf: gpus("mi210", "128-130") + gpus("bad", "131"), mention: "exclude = renderD131"},
		{name: "withheld beside AutoDetect", answers: four, slurm: node("Gres=gpu:mi210:3"),
			gresConf: "AutoDetect=rsmi\n" + gpus("mi210", "128-130"), mention: "exclude = renderD131"},
		{name: "AutoDetect adds the rest", answers: four, slurm: node("Gres=gpu:mi210:4"), mention: "AutoDetect=rsmi is turned off",
			gresConf: "AutoDetect=rsmi\n" + gpus("mi210", "128-130"), wantGres: "AutoDetect=rsmi\n" + includeLine},
		{name: "withheld among other files", answers: four, slurm: node("Gres=gpu:3"),
			gresConf: "Name=gpu File=/dev/dri/card[0-2]\n", mention: "your lines list 3 devices, and the hook would put 4"},
		{name: "withheld by path", answers: four, slurm: node("Gres=gpu:1"), mention: "exclude = renderD129, renderD130, renderD131`",
			gresConf: "Name=gpu File=/dev/dri/by-path/pci-0000:14:00.0-render\n"},
		{name: "old numbers withhold nothing", answers: four, slurm: node("Gres=gpu:mi210:4"), gresConf: gpus("mi210", "129-132"),
			wantGres: includeLine, mention: "jobs get /dev/dri/renderD128 in place of /dev/dri/renderD132"},
		{name: "integrated graphics in use", answers: []string{"g1", fixtureRecord(t, "integrated-last")},
			slurm: "GresTypes=gpu\nNodeName=g1\n", gresConf: "Name=gpu File=/dev/dri/renderD[128-129]\n", mention: "the hook leaves out"},

		{name: "a label beside another error", answers: four, slurm: node("RealMemory=999999 Gres=gpu:mi210:3,gpu:debug:1"),
			wantSlurm: node("RealMemory=514601 Gres=gpu:mi210:3,gpu:debug:1"), gresConf: gpus("mi210", "128-130") + gpus("debug", "131"),
			mention: "g1: its GPU configuration is left as it is: after switching to the hook, jobs could no longer ask"},
		{name: "a label on a broken node", answers: four, slurm: node("Gres=gpu:1080ti:4"), gresConf: gpus("other", "129-132"),
			mention: "add `mi210 = 1080ti` under [types]"},
		{name: "that remedy followed", answers: []string{"g1", renamed}, slurm: node("Gres=gpu:1080ti:4"),
			gresConf: gpus("1080ti", "128-131"), wantGres: includeLine},
		{name: "a label in gres.conf alone", answers: four, slurm: node("Gres=gpu:4"), gresConf: gpus("1080ti", "128-131"),
			mention: "the type 1080ti"},
		{name: "another model's name that works", answers: four, slurm: node("Gres=gpu:mi100:4"), gresConf: gpus("mi100", "128-131"),
			mention: "the type mi100"},
		{name: "the cards were swapped", answers: four, slurm: node("Gres=gpu:mi100:8"), wantSlurm: node("Gres=gpu:mi210:4"),
			gresConf: gpus("mi100", "128-135"), wantGres: includeLine, mention: "Gres changes from gpu:mi100:8 to gpu:mi210:4"},
		{name: "the partitions are gone", answers: four, slurm: node("Gres=gpu:mi210_cpx:32"), wantSlurm: node("Gres=gpu:mi210:4"),
			gresConf: includeLine},
		{name: "types that would change places", answers: []string{"g1", fixtureRecord(t, "modes-interleave")},
			slurm: node("Gres=gpu:mi300x:2,gpu:mi300x_dpx:2"), gresConf: includeLine, mention: "left as it is"},

		{name: "a second vendor's flag", answers: four, slurm: node("Gres=gpu:mi210:4"), mention: "would lose Flags=nvidia_gpu_env",
			gresConf: rightGPUs + " Cores=0-7 Flags=AMD_GPU_ENV,nvidia_gpu_env\n"},
		{name: "a flag beside AutoDetect", answers: four, slurm: node("Gres=gpu:mi210:4"), mention: "would lose Flags=opencl_env",
			gresConf: "AutoDetect=rsmi\nName=gpu Type=mi210 Count=4 Flags=opencl_env\n"},
		{name: "card files", answers: []string{"g1", withGPUs(t, "mi210", 1)}, slurm: node("Gres=gpu:1"),
			gresConf: "Name=gpu MultipleFiles=/dev/dri/card0,/dev/dri/renderD128 Cores=8-15\n", mention: "would not get /dev/dri/card0"},
		{name: "no_consume", answers: four, slurm: node("Gres=gpu:mi210:no_consume:2"), gresConf: includeLine, mention: "lose no_consume"},
		{name: "a feature that a NodeSet needs", answers: partitioned, gresConf: includeLine, mention: "keeps the feature spx",
			slurm:     node("Gres=gpu:mi300x:8 Features=spx,vram192g") + "NodeSet=whole Feature=spx\n",
			wantSlurm: node("Gres=gpu:mi300x_cpx:63 Features=spx,vram24g") + "NodeSet=whole Feature=spx\n"},
		{name: "AutoDetect stays for the silent", answers: four, slurm: slurmHead + "NodeName=g[1-4] Gres=gpu:mi210:4\n",
			gresConf: "AutoDetect=rsmi\nNodeName=g4 AutoDetect=off\n",
			wantGres: "AutoDetect=rsmi\nNodeName=g4 AutoDetect=off\nNodeName=g[2-3] AutoDetect=rsmi\n" + includeLine},
		{name: "the hook would need ConstrainDevices", answers: []string{"g1", fixtureRecord(t, "a100-mig")},
			slurm: node("Gres=gpu:2"), gresConf: "AutoDetect=off\nName=gpu Count=2 Flags=CountOnly\n",
			mention: "the patch would cause this error"},
		{name: "shards would kill the controller", answers: four, gresConf: includeLine, mention: "left as it is: the patch would cause",
			slurm: "SelectType=select/linear\n" + node("Gres=gpu:mi210:4,shard:4")},
	})
}

func TestPatchNamesEachChange(t *testing.T) {
	four, partitioned := []string{"g1", fixtureRecord(t, "mi210")}, []string{"g1", fixtureRecord(t, "mi300x-cpx")}
	node := func(keys string) string { return slurmHead + "NodeName=g1 " + keys + "\n" }
	handedOver := func(name, gresConf, mention string) patchCase {
		return patchCase{name: name, answers: four, slurm: node("Gres=gpu:mi210:4"), gresConf: gresConf + "\n", wantGres: includeLine,
			mention: mention}
	}
	corrected := func(name, keys, wantKeys, mention, never string) patchCase {
		return patchCase{name: name, answers: four, slurm: node(keys + " Gres=gpu:4"), wantSlurm: node(wantKeys + " Gres=gpu:4"),
			gresConf: includeLine, mention: mention, never: never}
	}
	const (
		newLine = "NodeName=g1 CPUs=32 Boards=1 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=514601 " +
			"Gres=gpu:mi210:4 Features=amd,gfx90a,vram64g\n"
		groups = "NodeSet=amd Feature=amd\nPartitionName=DEFAULT Nodes=ALL\n" +
			"PartitionName=a\nPartitionName=b Nodes=x\nPartitionName=c Nodes=x,amd\n"
		small = "NodeSet=small Feature=cpx\nPartitionName=all Nodes=ALL\nPartitionName=slices Nodes=small\n"
	)
	same := handedOver("nothing", "Name=gpu Type=mi210 File=/dev/dri/renderD[128-129] Cores=0-7 Flags=amd_gpu_env\n"+
		"Name=gpu Type=mi210 File=/dev/dri/renderD[130-131] Cores=[8-15]", "")
	same.never = "patch-changes"
	runPatchCases(t, []patchCase{
		same,
		handedOver("variables", rightGPUs, "jobs still get ROCR_VISIBLE_DEVICES, but no longer CUDA_VISIBLE_DEVICES"),
		handedOver("cores", rightGPUs+" Cores=0-15", "Cores changes from 0-15 to 0-7 and 8-15"),
		handedOver("order", "Name=gpu Type=mi210 File=/dev/dri/renderD[130-131,128-129]", "the GPUs get other numbers"),
		handedOver("links", rightGPUs+" Links=-1,0,0,0", "your Links are replaced"),
		{name: "a higher count", answers: four, slurm: node("Gres=gpu:mi210:3"), wantSlurm: node("Gres=gpu:mi210:4"),
			gresConf: rightGPUs + "\n", wantGres: includeLine, mention: "jobs also get /dev/dri/renderD131"},
		corrected("memory", "RealMemory=600000 MemSpecLimit=514600", "RealMemory=514601 MemSpecLimit=514600",
			"RealMemory falls from 600000 to 514601 MiB", "MemSpecLimit"),
		corrected("MemSpecLimit", "RealMemory=600000 MemSpecLimit=514601", "RealMemory=514601 MemSpecLimit=514601",
			"MemSpecLimit=514601 no longer fits", ""),
		corrected("processors", "CoresPerSocket=16 CpuSpecList=0,31", "CoresPerSocket=8 CpuSpecList=0,31", "to 32 CPUs", "CpuSpecList"),
		corrected("CpuSpecList", "CoresPerSocket=16 CpuSpecList=0,32-33", "CoresPerSocket=8 CpuSpecList=0,32-33",
			"CpuSpecList=0,32-33 no", ""),
		corrected("CoreSpecCount", "CoresPerSocket=16 CoreSpecCount=16", "CoresPerSocket=8 CoreSpecCount=16", "only one core", ""),
		{name: "a new node's partitions", answers: four, gresConf: includeLine, slurm: "GresTypes=gpu\nNodeName=x\n" + groups,
			wantSlurm: "GresTypes=gpu\n" + newLine + "NodeName=x\n" + groups,
			mention:   "joins the partitions a (Nodes=ALL), c (Nodes=x,amd);"},
		{name: "a new feature's partition", answers: partitioned, gresConf: includeLine,
			mention: "joins the partition slices (Nodes=small) [",
			slurm:   node("Gres=gpu:mi300x:8 Features=spx") + small, wantSlurm: node("Gres=gpu:mi300x_cpx:63 Features=cpx") + small},
		{name: "dynamic nodes", answers: four, slurm: "GresTypes=gpu\nMaxNodeCount=9\n", gresConf: rightGPUs + "\n", wantGres: includeLine,
			mention: "dynamic nodes that did not answer"},
	})
}

func TestPatchOfAwkwardLines(t *testing.T) {
	record := fixtureRecord(t, "mi210")
	one, odd := []string{"g1", record}, []string{"g[1,3-4]", record, "g2", withMemory(record, 15625)}
	const nodes = "NodeName=g[1-2] Gres=gpu:mi210:4\n"
	split := func(name, defaults, port, first, second string) patchCase {
		const keys = " RealMemory=510000 Gres=gpu:4"
		return patchCase{name: name, answers: odd, gresConf: includeLine,
			slurm: slurmHead + defaults + "NodeName=g[1-4]" + keys + port + "\n",
			wantSlurm: slurmHead + defaults + "NodeName=g[1,3-4]" + keys + first + "\nNodeName=g2 RealMemory=498976 Gres=gpu:4" + second +
				"\n"}
	}
	runPatchCases(t, []patchCase{
		{name: "a kept last line continues", answers: one, slurm: slurmHead + nodes,
			gresConf: "NodeName=g2 " + rightGPUs + " \\", wantGres: "NodeName=g2 " + rightGPUs + " \\\n\n" + includeLine},
		{name: "an edited last line continues", answers: one, slurm: slurmHead + nodes,
			gresConf: rightGPUs + " \\ # more\n", wantGres: "NodeName=g2 " + rightGPUs + " \\ # more\n\n" + includeLine},
		{name: "a split last line continues", answers: one, gresConf: includeLine, slurm: slurmHead + "NodeName=g[1-2] \\\n",
			wantSlurm: slurmHead + "NodeName=g1 Gres=gpu:mi210:4 \\\n\nNodeName=g2 \\\n\n"},
		{name: "sockets as scontrol shows them", answers: one, gresConf: includeLine,
			slurm: slurmHead + "NodeName=g1 Gres=gpu:mi210:2(S:0,1)\n", wantSlurm: slurmHead + "NodeName=g1 Gres=gpu:mi210:4\n"},
		{name: "SocketsPerBoard is inherited", answers: one, gresConf: includeLine,
			slurm:     slurmHead + "NodeName=DEFAULT SocketsPerBoard=4\nNodeName=g1 Sockets=2 Gres=gpu:4\nNodeName=x\n",
			wantSlurm: slurmHead + "NodeName=DEFAULT SocketsPerBoard=4\nNodeName=g1 Sockets=2 Gres=gpu:4 SocketsPerBoard=2\nNodeName=x\n"},
		split("a range of ports", "", " Port=17001-17004", " Port=[17001,17003-17004]", " Port=17002"),
		split("ports out of order", "", " Port=7009,7001,7003-7004", " Port=[7009,7003-7004]", " Port=7001"),
		split("one port for all", "", " Port=7001", " Port=7001", " Port=7001"),
		split("inherited ports", "NodeName=DEFAULT Port=7001-7004\n", "", " Port=[7001,7003-7004]", " Port=7002"),
	})
}

func TestPatchRefusesSideEffects(t *testing.T) {
	answers := fleetOf(t, "g1", fixtureRecord(t, "mi210"))
	for says, files := range map[string][2]string{
		// Slurm counts a line without NodeName first, so g2's GPUs would change places.
		"the lines of g2 or their order": {slurmHead + "NodeName=g[1-2] Gres=gpu:4\n",
			"NodeName=g[1-2] Name=gpu File=/dev/dri/renderD[130-131]\nName=gpu File=/dev/dri/renderD[128-129]\n"},
		"slurm.conf:3: no patch is printed, because it would also change nodeaddr": {slurmHead + "NodeName=g[1-3] NodeAddr=a,b\n", ""},
	} {
		dir := t.TempDir()
		write(t, dir, "gres.conf", files[1])
		r := gresgen(answers, "merge", "--format", "patch", "--slurm-conf", write(t, dir, "slurm.conf", files[0]))
		if r.expect(t, exitUsage, says).out != "" {
			t.Errorf("a patch is printed:\n%s", r)
		}
	}
}

// Two diffs of one file would not apply.
func TestPatchOfAFileWithTwoNames(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "slurm.conf", slurmHead+"NodeName=g[1-2] Gres=gpu:mi210:4\n")
	write(t, dir, "gres.conf", "Include gpus.conf\nInclude link.conf\n")
	if err := os.Symlink(write(t, dir, "gpus.conf", "NodeName=g[1-2] "+rightGPUs+"\n"), dir+"/link.conf"); err != nil {
		t.Fatal(err)
	}
	applyPatch(t, dir, fleetOf(t, "g1", fixtureRecord(t, "mi210"))).expect(t, 0, "+NodeName=g2 ")
}
