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
		"ours":                 {"mi210", line, ours, "", "", "0 errors, 0 warnings"},
		"by hand":              {"mi210", line, all, "", "", "[links-missing]"},
		"no flags":             {"mi210", line, strings.TrimSuffix(all, " Flags=amd_gpu_env"), "", "", "add Flags=amd_gpu_env"},
		"all cores":            {"mi210", line, all + " Cores=0-15", "", "", ""},
		"untyped":              {"mi210", node + "Gres=gpu:4", all, "", "", ""},
		"AutoDetect alone":     {"mi210", node + "Gres=gpu:MI2:4", "AutoDetect=rsmi", "", "", "works only if Slurm was built with it"},
		"AutoDetect, then us":  {"mi210", line, "AutoDetect=rsmi\n" + ours, "", "", "0 warnings"},
		"constrained, swapped": {"mi210", line + "\nTaskPlugin=task/cgroup", second + " Flags=amd_gpu_env\n" + first, "constraindevices = YES", "", ""},
		"swapped":              {"mi210", line, second + " Flags=amd_gpu_env\n" + first, "", "order", "gres.conf:2"},
		"no task/cgroup":       {"mi210", line + "\nTaskPlugin=task/affinity", second + " Flags=amd_gpu_env\n" + first, "ConstrainDevices=yes", "order", ""},
		"NodeName lines last":  {"mi210", line, "NodeName=c1 " + first + "\n" + second + " Flags=amd_gpu_env", "", "order", ""},
		"unlisted ahead":       {"mi210", node + "Gres=gpu:2", second + " Flags=amd_gpu_env", "ConstrainDevices=yes", "gpu-unlisted index-shift", ""},
		"unlisted behind":      {"mi210", node + "Gres=gpu:2", first, "", "gpu-unlisted", "renderD130"},
		"more than declared":   {"mi210", node + "Gres=gpu:2", all, "", "count", "write Gres=gpu:mi210:4"},
		"substring":            {"mi210", node + "Gres=gpu:mi2:4", all, "", "count type-mismatch", "write Type=mi2"},
		"no type":              {"mi210", line, strings.Replace(all, "Type=mi210", "", 1), "", "count type-mismatch", ""},
		"half typed":           {"mi210", node + "Gres=gpu:2,gpu:mi210:2", all, "", "type-mixed", ""},
		"twice":                {"mi210", node + "Gres=gpu:6", all + "\n" + second, "", "file-twice", ""},
		"missing file":         {"mi210", node + "Gres=gpu:5", strings.Replace(all, "131", "132", 1), "", "file-missing", "renderD132 does not exist"},
		"card files":           {"mi210", line, strings.Replace(all, "renderD[128-131]", "card[0-3]", 1), "", "gpu-unlisted not-a-gpu", "renderD[128-131]"},
		"wrong socket":         {"mi210", line, all + " Cores=0-7", "", "cores-wrong-socket", "renderD130 Cores=8-15"},
		"part of a socket":     {"mi210", line, first + " Cores=0-3\n" + second, "", "cores", "Cores=0-7"},
		"threads":              {"mi210", line, first + " Cores=0-7,16-23\n" + second, "", "cores", "not CPUs or threads"},
		"links of a range":     {"mi210", line, all + " Links=-1,1,1,1", "", "links", "one file a line"},
		"wrong vendor":         {"mi210", line, strings.Replace(all, "amd", "nvidia", 1), "", "flags-wrong", ""},
		"memory":               {"mi210", line + " RealMemory=999999", all, "", "real-memory", "write RealMemory=514601"},
		"too many CPUs":        {"mi210", "NodeName=c1 CPUs=64 Gres=gpu:4", all, "", "geometry", ""},
		"no GresTypes":         {"mi210", line + "\nGresTypes=mps", all, "", "gres-types", "slurm.conf:3"},
		"no shard type":        {"mi210", line + ",shard:8", ours, "", "gres-types", ""},
		"undeclared":           {"mi210", "NodeName=c2", all, "", "node-undeclared", ""},
		"dynamic":              {"mi210", "MaxNodeCount=9", all, "", "", ""},
		"declared twice":       {"mi210", line + "\nNodeName=c[1-2]", all, "", "node-twice", ""},
		"glob":                 {"mi210", line, "Include *.conf", "", "include", ""},
		"AutoDetect on NPS4":   {"mi250x-nps4", "NodeName=c1 Sockets=1 CoresPerSocket=64 Gres=gpu:8", "AutoDetect=rsmi", "", "autodetect", "no whole sockets"},
		"AutoDetect and Links": {"mi210", line, "AutoDetect=rsmi\nName=gpu Type=mi210 File=/dev/dri/renderD128 Links=-1,1,1,1", "", "autodetect links", "drops GPUs"},
		"types regrouped":      {"modes-interleave", node + "Gres=gpu:mi300x:2,gpu:mi300x_dpx:2", ours, "", "order", "with Gres=gpu:4"},
		"integrated, listed":   {"integrated-first", "NodeName=c1 Gres=gpu:2", "Name=gpu File=/dev/dri/renderD[128-129]", "", "", ""},
		"only NVIDIA's":        {"both-vendors", node + "Gres=gpu:2", "Name=gpu File=/dev/nvidia[0-1] Flags=nvidia_gpu_env", "", "", ""},
		"by minor":             {"a100", node + "Gres=gpu:4", "Name=gpu File=/dev/nvidia[0-3]", "", "order", ""},
		"a GPU is down":        {"without-drivers", line, ours, "", "count", "0000:30:00.0"},
	} {
		if snapshots[c.fixture] == "" {
			snapshots[c.fixture] = snapshotOf(t, c.fixture)
		}
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, "gres.conf", c.gres)
			write(t, dir, "cgroup.conf", c.cgroup)
			args := []string{"check", "--from", snapshots[c.fixture], "--slurm-conf", write(t, dir, "slurm.conf", "GresTypes=gpu\n"+c.slurm)}
			text := gresgen("", args...).expect(t, min(len(c.errors), 1), c.says)
			var report struct{ Findings []gres.Finding }
			if err := json.Unmarshal([]byte(gresgen("", append(args, "--format", "json")...).out), &report); err != nil {
				t.Fatal(err)
			}
			var codes []string
			for _, f := range report.Findings {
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
