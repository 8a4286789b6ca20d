package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestCheck(t *testing.T) {
	const (
		node   = "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 "
		line   = node + "Gres=gpu:mi210:4"
		all    = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-131] Flags=amd_gpu_env"
		first  = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-129] Flags=amd_gpu_env"
		second = "Name=gpu Type=mi210 File=/dev/dri/renderD[130-131]"
		ours   = "Include /run/gresgen/gres.conf"
	)
	snapshots := map[string]string{}
	for name, c := range map[string]struct{ fixture, slurm, gres, cgroup, errors, says string }{
		"ours":                {"mi210", line, ours, "", "", "0 errors, 0 warnings"},
		"by hand":             {"mi210", line, all, "", "", "[links-missing]"},
		"no flags":            {"mi210", line, strings.TrimSuffix(all, " Flags=amd_gpu_env"), "", "", "add Flags=amd_gpu_env"},
		"all cores":           {"mi210", line, all + " Cores=0-15", "", "", ""},
		"untyped":             {"mi210", node + "Gres=gpu:4", all, "", "", ""},
		"AutoDetect alone":    {"mi210", node + "Gres=gpu:MI2:4", "AutoDetect=rsmi", "", "", "works only if Slurm was built with it"},
		"AutoDetect, then us": {"mi210", line, "AutoDetect=rsmi\n" + ours, "", "", "0 warnings"},
		"constrained, swapped": {"mi210", line + "\nTaskPlugin=task/cgroup", second + " Flags=amd_gpu_env\n" + first,
			"constraindevices = YES", "", ""},
		"swapped": {"mi210", line, second + " Flags=amd_gpu_env\n" + first, "", "order", "gres.conf:2"},
		"no task/cgroup": {"mi210", line + "\nTaskPlugin=task/affinity", second + " Flags=amd_gpu_env\n" + first,
			"ConstrainDevices=yes", "order", ""},
		"NodeName lines last": {"mi210", line, "NodeName=c1 " + first + "\n" + second + " Flags=amd_gpu_env", "", "order", ""},
		"unlisted ahead": {"mi210", node + "Gres=gpu:2", second + " Flags=amd_gpu_env", "ConstrainDevices=yes",
			"gpu-unlisted index-shift", ""},
		"unlisted behind":    {"mi210", node + "Gres=gpu:2", first, "", "gpu-unlisted", "renderD130"},
		"more than declared": {"mi210", node + "Gres=gpu:2", all, "", "count", "write Gres=gpu:mi210:4"},
		"more than it has":   {"mi210", line, all + "\nName=gpu Type=mi210 File=/dev/dri/card0", "", "count not-a-gpu", "list only"},
		"substring":          {"mi210", node + "Gres=gpu:mi2:4", all, "", "type-mismatch", "write Type=mi2"},
		"no type":            {"mi210", line, strings.Replace(all, "Type=mi210", "", 1), "", "type-mismatch", ""},
		"half typed":         {"mi210", node + "Gres=gpu:2,gpu:mi210:2", all, "", "type-mixed", ""},
		"twice":              {"mi210", node + "Gres=gpu:6", all + "\n" + second, "", "file-twice", ""},
		"missing file": {"mi210", node + "Gres=gpu:5", strings.Replace(all, "131", "132", 1), "", "file-missing",
			"renderD132 does not exist"},
		"card files": {"mi210", line, strings.Replace(all, "renderD[128-131]", "card[0-3]", 1), "", "gpu-unlisted not-a-gpu",
			"renderD[128-131]"},
		"wrong socket":             {"mi210", line, all + " Cores=0-7", "", "cores-wrong-socket", "renderD130 Cores=8-15"},
		"part of a socket":         {"mi210", line, first + " Cores=0-3\n" + second, "", "cores", "Cores=0-7"},
		"threads":                  {"mi210", line, first + " Cores=0-7,16-23\n" + second, "", "cores", "not CPUs or threads"},
		"the fix for a range":      {"mi210", line, all + " Cores=0-7", "", "cores-wrong-socket", "give each GPU its line"},
		"the fix for a named line": {"mi210", line, "NodeName=c[1-2] " + all + " Cores=0-7", "", "cores-wrong-socket", "keep the NodeName"},
		"links of a range":         {"mi210", line, all + " Links=-1,1,1,1", "", "links", "one file a line"},
		"wrong vendor":             {"mi210", line, strings.Replace(all, "amd", "nvidia", 1), "", "flags-wrong", ""},
		"memory":                   {"mi210", line + " RealMemory=999999", all, "", "real-memory", "write RealMemory=514601"},
		"too many CPUs":            {"mi210", "NodeName=c1 CPUs=64 Gres=gpu:4", all, "", "geometry", "line, set CPUs=32 "},
		"no GresTypes":             {"mi210", line + "\nGresTypes=mps", all, "", "gres-types", "slurm.conf:3"},
		"no shard type":            {"mi210", line + ",shard:8", ours, "", "gres-types", ""},
		"undeclared":               {"mi210", "NodeName=c2", all, "", "node-undeclared", ""},
		"dynamic":                  {"mi210", "MaxNodeCount=9", all, "", "", ""},
		"declared twice":           {"mi210", line + "\nNodeName=c[1-2]", all, "", "node-twice", ""},
		"glob":                     {"mi210", line, "Include *.conf", "", "include", ""},
		"AutoDetect on NPS4": {"mi250x-nps4", "NodeName=c1 Sockets=1 CoresPerSocket=64 Gres=gpu:8", "AutoDetect=rsmi", "",
			"autodetect", "not Slurm's sockets"},
		"AutoDetect and Links": {"mi210", line, "AutoDetect=rsmi\nName=gpu Type=mi210 File=/dev/dri/renderD128 Links=-1,1,1,1", "",
			"autodetect", "drops GPUs"},
		"types regrouped":    {"modes-interleave", node + "Gres=gpu:mi300x:2,gpu:mi300x_dpx:2", ours, "", "order", "with Gres=gpu:4"},
		"integrated, listed": {"integrated-first", "NodeName=c1 Gres=gpu:2", "Name=gpu File=/dev/dri/renderD[128-129]", "", "", ""},
		"only NVIDIA's":      {"both-vendors", node + "Gres=gpu:2", "Name=gpu File=/dev/nvidia[0-1] Flags=nvidia_gpu_env", "", "", ""},
		"by minor":           {"a100", node + "Gres=gpu:4", "Name=gpu File=/dev/nvidia[0-3]", "", "order", ""},
		"too few shards": {"mi210", line + ",shard:16\nGresTypes=gpu,shard", all + "\nName=shard Count=8", "", "shards",
			"slurmd dies"},
		"shards per file": {"mi210", line + ",shard:16\nGresTypes=gpu,shard",
			all + "\nName=shard Count=16 File=/dev/dri/renderD[128-131]", "", "", ""},
		"mps on no GPU": {"mi210", line + ",mps:100\nGresTypes=gpu,mps", all + "\nName=mps Count=100 File=/dev/dri/card0", "",
			"shards", "node is invalid"},
		"no nic type":       {"mi210", line + ",nic:1", all, "", "gres-types", "lacks nic"},
		"capitals":          {"mi210", line, strings.Replace(all, "gpu T", "GPU T", 1), "", "letter-case", ""},
		"capital GresTypes": {"mi210", line + "\nGresTypes=GPU", all, "", "letter-case", ""},
		"no_consume":        {"mi210", node + "Gres=gpu:mi210:no_consume:4", all, "", "no-consume", ""},
		"select/linear":     {"mi210", line + "\nSelectType=select/linear", all, "", "select-type", ""},
		"bare CR":           {"mi210", line, first + "\r" + second, "", "line-ends", ""},
		"misspelt key":      {"mi210", line + " RealMemroy=1", all, "", "syntax", `"RealMemroy"`},
		"overrides": {"mi210", "SlurmdParameters=config_overrides\nNodeName=c1 CPUs=999 RealMemory=999999 Gres=gpu:4", all,
			"", "", ""},
		"memory percent": {"mi210", line + " RealMemory=999999\nSlurmctldParameters=node_reg_mem_percent=50", all, "", "", ""},
		"a line twice":   {"mi210", line, ours + "\n" + ours, "", "file-twice", "1 error,"},
		"a sliced parent": {"a100-mig", node + "Gres=gpu:3", "Name=gpu File=/dev/nvidia[2,3,0] Flags=nvidia_gpu_env", "",
			"mig-parent", "MIG"},
		"by path": {"mi210", node + "Gres=gpu:4",
			strings.Replace(all, "renderD[128-131]", "by-path/pci-0000:14:00.0-render,/dev/dri/renderD[129-131]", 1), "", "", ""},
		"never looked at": {"mi210", line + ",nic:1\nGresTypes=gpu,nic", all + "\nName=nic File=/dev/infiniband/uverbs0", "", "",
			"[unchecked]"},
		"after SPX to CPX": {"mi300x-cpx", "NodeName=c1 Gres=gpu:mi300x:8", ours, "", "type-mismatch",
			"write Gres=gpu:mi300x_cpx:63"},
		"slices as whole": {"mi300x-cpx", "NodeName=c1 Gres=gpu:mi300x:63", ours, "", "", "[slices-as-whole]"},
		"one slice short": {"mi300x-cpx", "NodeName=c1 Gres=gpu:mi300x:64", ours, "", "count", "write Gres=gpu:mi300x_cpx:63"},
		"huge Cores": {"mi210", line, strings.Repeat(first+" Cores=0-60000\n", 6000), "", "cores file-twice gpu-unlisted",
			"more)"},
		"GPU accounting": {"mi210", line + "\nAccountingStorageTRES=gres/gpu\nJobAcctGatherType=jobacct_gather/cgroup", ours, "",
			"", "[needs-autodetect]"},
		"GPU energy":              {"mi210", line + "\nAcctGatherEnergyType=acct_gather_energy/gpu", ours, "", "", "[needs-autodetect]"},
		"GPU frequency":           {"mi210", line + "\nGpuFreqDef=high", ours, "", "", "[needs-autodetect]"},
		"env_uuid":                {"mi210", line, all + ",env_uuid", "", "", "[needs-autodetect]"},
		"AutoDetect for a reason": {"mi210", line + "\nGpuFreqDef=high", "AutoDetect=rsmi", "", "", "0 warnings"},
		"a GPU is down":           {"without-drivers", line, ours, "", "count", "0000:30:00.0"},
	} {
		if snapshots[c.fixture] == "" {
			snapshots[c.fixture] = snapshotOf(t, c.fixture)
		}
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, "gres.conf", c.gres)
			write(t, dir, "cgroup.conf", c.cgroup)
			args := []string{"check", "--from", snapshots[c.fixture], "--slurm-conf",
				write(t, dir, "slurm.conf", "GresTypes=gpu\n"+c.slurm)}
			text := gresgen("", args...).expect(t, min(len(c.errors), 1), c.says)
			var codes []string
			for _, f := range findingsIn(t, gresgen("", append(args, "--format", "json")...)) {
				if f.Severity == gres.Error {
					codes = append(codes, f.Code)
				}
			}
			slices.Sort(codes)
			if strings.Join(slices.Compact(codes), " ") != c.errors {
				t.Errorf("want the errors %q in:\n%s", c.errors, text)
			}
		})
	}
}

func TestCheckGoesByTheRelease(t *testing.T) {
	from := snapshotOf(t, "mi250x")
	withLinks := gresgen("", "detect", "--format", "gres", "--from", from).out
	withoutLinks := gresgen("", "detect", "--format", "gres", "--from", from, "--slurm-release", "24.11.5").out
	const twoSockets, fourSockets = "Sockets=2 CoresPerSocket=64", "Sockets=4 CoresPerSocket=32"
	fourWay := strings.NewReplacer("0-63", "0-31", "64-127", "64-95").Replace(withoutLinks)
	cores := func(list string) string { return strings.Replace(fourWay, "Cores=0-31", "Cores="+list, 1) }
	for _, c := range []struct{ release, geometry, gres, want string }{
		{"23.11", twoSockets, withLinks, ""},
		{"24.05", twoSockets, withLinks, "links-backwards:"},
		{"23.11", twoSockets, withoutLinks, "links-missing:"},
		{"24.05", twoSockets, withoutLinks, ""},
		{"24.05", fourSockets, cores("0-7"), "cores:"},
		{"24.11", twoSockets, strings.Replace(withoutLinks, "0-63", "0-7", 1), "cores:node-invalid"},
		{"25.05", fourSockets, withoutLinks, "cores:"},
		{"25.05", fourSockets, fourWay, "cores:node-invalid"},
		{"25.11", fourSockets, fourWay, ""},
		{"25.11", fourSockets, cores("0-63"), "cores:node-invalid"},
	} {
		dir := t.TempDir()
		write(t, dir, "gres.conf", c.gres)
		conf := write(t, dir, "slurm.conf", "GresTypes=gpu\nNodeName=c1 Gres=gpu:mi250x:8 "+c.geometry)
		var got []string
		for _, f := range findingsIn(t,
			gresgen("", "check", "--format", "json", "--from", from, "--slurm-conf", conf, "--slurm-release", c.release)) {
			got = append(got, f.Code+":"+string(f.Effect))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("on %s, got %q, want %q:\n%s", c.release, got, c.want, c.gres)
		}
	}
}

func findingsIn(t *testing.T, r result) []gres.Finding {
	t.Helper()
	var report struct{ Findings []gres.Finding }
	if err := json.Unmarshal([]byte(r.out), &report); err != nil {
		t.Fatal(err, r)
	}
	return report.Findings
}

func TestLinksByRelease(t *testing.T) {
	known := snapshotOf(t, "mi250x")
	unknown := write(t, t.TempDir(), "s", strings.Replace(contentOf(t, known), `"slurm_release": "23.11"`, "", 1))
	record := gresgen("", "detect", "--format", "json", "--from", unknown).out
	for _, c := range []struct {
		settings, says string
		links          bool
	}{
		{"", "[release-unknown]", true},
		{"slurm_release = 23.11", "", true},
		{"slurm_release = 24.05", "# Links is left out", false},
		{"slurm_release = 26.05\nlinks = yes", "", true},
	} {
		config := write(t, t.TempDir(), "gresgen.conf", c.settings)
		for _, r := range []result{
			gresgen("", "detect", "--format", "gres", "--from", unknown, "--config", config),
			gresgen("", "merge", "--format", "gres", unknown, "--config", config),
			gresgen(record, "merge", "--format", "gres", "--config", config),
		} {
			r.expect(t, 0, c.says)
			if strings.Contains(r.out, "Links=-1,4,") != c.links {
				t.Errorf("with %q:\n%s", c.settings, r)
			}
		}
		gresgen("", "topo", "--from", unknown, "--config", config).expect(t, 0, "X  4  1")
	}
}
