package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/tests/sim"
)

// habits is a site with working files, whose choices and formatting a patch could lose.
type habits struct {
	*site
	workingSite
	flag string
	// gpus is gres.conf's GPUs, without NodeName. items is Gres=.
	gpus, items []string
}

// generateWorking makes a cluster of the equal nodes c1 to c5.
func generateWorking(seed uint64) workingSite {
	h := habits{site: &site{rng: rand.New(rand.NewPCG(seed, 1)), types: []string{"gpu"}}}
	hardware := pick(h.site, generatedHardware...)
	h.workingSite.fixture, h.node, h.flag = hardware.fixture, sim.Fixtures[hardware.fixture](), hardware.flag
	h.gpuType = pick(h.site, slices.Concat([]string{"", "", "1080ti"}, hardware.types, hardware.types)...)
	h.listGPUs()
	h.addShares()
	h.writeSlurmConf()
	h.writeGresConf()
	h.chooseAnswers()
	if h.chance(15) {
		h.gresConf = strings.ReplaceAll(h.gresConf, "\n", "\r\n")
		h.included = strings.ReplaceAll(h.included, "\n", "\r\n")
	}
	if h.chance(50) {
		h.addScripts()
	}
	return h.workingSite
}

// addScripts has the patch add gresgen's scripts, beside those of installWithScripts that the site may have.
func (h *habits) addScripts() {
	h.prefix = pick(h.site, "/usr", "/usr/local")
	var settings []string
	for _, key := range []string{"Prolog", "Epilog"} {
		own := "/run/site/" + strings.ToLower(key)
		settings = append(settings, pick(h.site, nil, nil, []string{key + "=" + own}, []string{strings.ToLower(key) + ` = "` + own + `"`},
			[]string{key + "=" + own + ".d/*.sh"}, []string{key + "=" + own + ".d/a.sh", key + "=" + own},
			[]string{key + "=" + own + "-calls-gresgen"}, []string{key + "=" + h.prefix + "/libexec/gresgen/" + strings.ToLower(key)})...)
	}
	settings = append(settings, pick(h.site, nil, nil, []string{"PrologFlags=Serial"}, []string{"PrologFlags=alloc"},
		[]string{"PrologFlags=NoHold"}, []string{"PrologFlags=DeferBatch,Serial"}, []string{"PrologFlags=Alloc", "PrologFlags=Serial"})...)
	text := strings.Join(settings, pick(h.site, "\n", "\n", " # ours\n", " \\\n\n"))
	switch {
	case h.included != "" && h.chance(50):
		h.included = text + "\n" + h.included
	case h.chance(50):
		h.workingSite.slurmConf = text + "\n" + h.workingSite.slurmConf
	default:
		h.workingSite.slurmConf += "\n" + text
	}
}

func (h *habits) declare(gpuType string, count int) {
	item := fmt.Sprint("gpu:", strings.TrimPrefix(gpuType+":", ":"), count)
	h.items, h.requests = append(h.items, item), append(h.requests, "--gres="+item)
}

func (h *habits) listGPUs() {
	files := h.files()
	h.declared = len(files)
	// From Slurm 24.11, AutoDetect makes a node with several NUMA nodes in a socket invalid.
	if len(h.node.AMD) > 0 && h.chance(15) && h.node.CPU.NUMA == 0 {
		h.gpuType, h.gpus = pick(h.site, "", "mi210"), []string{"AutoDetect=rsmi"}
		h.declare(h.gpuType, h.declared)
		if h.chance(30) {
			h.extra = append(h.extra, "GpuFreqDef=high")
		}
		return
	}
	types := slices.Repeat([]string{h.gpuType}, len(files))
	switch habit := h.rng.IntN(10); {
	case habit == 0:
		withheld := h.rng.IntN(len(files))
		h.refused = append(h.refused, fmt.Sprint("--gpus=", len(files)))
		files, h.declared = slices.Delete(files, withheld, withheld+1), h.declared-1
		h.declare(h.gpuType, h.declared)
	case habit == 1 && h.gpuType != "":
		types[len(files)-1] = "debug"
		h.declare(h.gpuType, h.declared-1)
		h.declare("debug", 1)
	case habit == 2: // Slurm drops the last.
		h.declared--
		h.declare(h.gpuType, h.declared)
	case habit == 3: // The type stands in gres.conf alone.
		h.declare("", h.declared)
	default:
		h.declare(h.gpuType, h.declared)
	}
	flags := pick(h.site, "", " Flags="+h.flag)
	if h.chance(12) {
		flags = pick(h.site, " Flags=amd_gpu_env,nvidia_gpu_env", " Flags=opencl_env")
	}
	cores, withCards := pick(h.site, nil, []string{"0-7", "8-15"}, []string{"8-15", "0-7"}), len(h.node.AMD) > 0 && h.chance(8)
	for i, file := range files {
		line := "Name=gpu"
		if types[i] != "" {
			line += " Type=" + types[i]
		}
		if withCards {
			line += " MultipleFiles=" + file + ",/dev/kfd"
		} else {
			line += " File=" + file
		}
		if cores != nil {
			line += " Cores=" + cores[2*i/len(files)]
		}
		h.gpus = append(h.gpus, line+flags)
	}
	h.requests = append(h.requests, "--gpus=1 --cpus-per-task=20") // more than a socket
}

func (h *habits) addShares() {
	if h.chance(25) && !strings.Contains(strings.Join(h.gpus, ""), "MultipleFiles") {
		h.types, h.items = append(h.types, "shard"), append(h.items, fmt.Sprint("shard:", 4*h.declared))
		h.requests = append(h.requests, "--gres=shard:1")
		if h.chance(50) {
			h.lines = append(h.lines, fmt.Sprint("Name=shard Count=", 4*h.declared))
		}
	}
	if h.chance(25) {
		h.types, h.items = append(h.types, "nic"), append([]string{"nic:2"}, h.items...)
		h.requests, h.lines = append(h.requests, "--gres=nic:2"), append(h.lines, "Name=nic Count=2")
	}
}

func (h *habits) writeSlurmConf() {
	gresValue := strings.Join(h.items, ",")
	keys := []string{"Sockets=2", "CoresPerSocket=8", "ThreadsPerCore=2", "RealMemory=1000", "Gres=" + gresValue, "Weight=7"}
	if h.chance(30) {
		keys = append(keys, "MemSpecLimit="+pick(h.site, "100", "950"))
	}
	var after []string
	if h.chance(40) { // The second one is gresgen's own, and out of date.
		feature := pick(h.site, "fast", "vram32g")
		keys, h.requests = append(keys, pick(h.site, "Feature=ib,", "Features=ib,")+feature), append(h.requests, "-C ib", "-p chosen")
		after = []string{"NodeSet=set Feature=" + feature, "PartitionName=chosen Nodes=set"}
	}
	hosts := pick(h.site, "NodeAddr=127.0.0.[1-5]", "NodeAddr=127.0.0.1,127.0.1.[4,3,1-2]",
		"NodeHostname=c1,z,h[7-9] NodeAddr=127.0.0.[1-5]")
	if h.chance(40) {
		keys = append(keys, "Port="+pick(h.site, "17001-17005", "[17001-17005]", "17009,17003-17004,17001,17007", "17001"))
	}
	h.rng.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	inherited := h.rng.IntN(len(keys) + 1)
	nodes := "NodeName=c[1-5] " + hosts + pick(h.site, " ", " \\\n  ", "\t") + strings.Join(keys[inherited:], " ")
	if inherited > 0 {
		nodes = "NodeName=DEFAULT " + strings.Join(keys[:inherited], " ") + "\n" + nodes
	}
	if h.chance(40) {
		h.included, nodes = nodes+pick(h.site, "\n", "", " # the last line", " \\\n", " \\"), "Include more.conf"
	}
	h.workingSite.slurmConf = strings.Join(slices.Concat(h.extra, []string{"GresTypes=" + strings.Join(h.types, ","), nodes}, after), "\n")
	h.mistake = pick(h.site, nil, nil, []string{"RealMemory=1000", "RealMemory=90000000"},
		[]string{"CoresPerSocket=8", "CoresPerSocket=16"})
}

func (h *habits) writeGresConf() {
	var lines []string
	prefixes := pick(h.site, []string{""}, []string{"NodeName=c[1-5] "}, []string{"NodeName=c[3-5] ", "NodeName=c2 ", "NodeName=c1 "})
	between := pick(h.site, nil, nil, []string{"", "# A GPU"}, slices.Repeat([]string{"#"}, 7))
	for _, prefix := range prefixes {
		for _, gpu := range h.gpus {
			lines = append(append(lines, between...), prefix+strings.Replace(gpu, " ", pick(h.site, " ", " ", " \\\n\t"), 1))
		}
	}
	if h.chance(50) {
		lines = append(lines, h.lines...)
	} else {
		lines = slices.Concat(h.lines, lines)
	}
	h.gresConf = strings.Join(lines, "\n") + pick(h.site, "\n", "\n", "", " # the last line", " \\\n", " \\", " \\ # more to come\n")
}

// chooseAnswers has a node answer that no line declares, and some declared ones stay silent, now and then c1 itself.
func (h *habits) chooseAnswers() {
	h.answering = []string{"c5"}
	for _, node := range []struct {
		name    string
		percent int
	}{{"c1", 85}, {"c4", 50}, {"login", 15}} {
		if h.chance(node.percent) {
			h.answering = append(h.answering, node.name)
		}
	}
	if !slices.Contains(h.answering, "c1") { // Nothing would correct its line.
		h.mistake = nil
	}
	h.small, h.broken = pick(h.site, "", "c2"), pick(h.site, "", "c3")
}
