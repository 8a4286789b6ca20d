package tests

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// site is a generated cluster of one node.
type site struct {
	rng     *rand.Rand
	fixture string
	node    sim.Node
	// lost is the number of GPUs, from the end, that the node does not have any more.
	lost int

	gpuType  string // "" for an untyped declaration
	declared int
	geometry string
	nodeKeys string
	more     []string // of Gres=, after the GPUs
	types    []string // GresTypes
	extra    []string // of slurm.conf
	gpuName  string

	// lines is gres.conf. With the hook, it ends in the Include.
	lines    []string
	settings []string
	hooked   bool
	// hopeless is set if no gres.conf, or none that the settings allow, could make the node idle.
	hopeless bool
	mistakes []string
}

func pick[T any](s *site, choices ...T) T { return choices[s.rng.IntN(len(choices))] }
func (s *site) chance(percent int) bool   { return s.rng.IntN(100) < percent }

var generatedHardware = []struct {
	fixture, flag string
	// types are ways to declare the GPUs, gresgen's own first.
	types []string
}{
	{"mi210", "amd_gpu_env", []string{"mi210", "MI210", "instinct", "big", "mi210_64g"}},
	{"mi210-three-orders", "amd_gpu_env", []string{"mi210", "amd_instinct_mi210"}},
	{"alternating-sub-numa", "amd_gpu_env", []string{"mi210", "MI2"}},
	{"a100", "nvidia_gpu_env", []string{"a100", "A100", "nvidia_a100", "tesla", "a100-40gb"}},
}

// generate makes a site that works, and then up to two things go wrong with it.
func generate(seed uint64) *site {
	s := &site{rng: rand.New(rand.NewPCG(seed, 0)), types: []string{"gpu"}, gpuName: "gpu"}
	hardware := pick(s, generatedHardware...)
	s.fixture, s.node, s.hooked = hardware.fixture, sim.Fixtures[hardware.fixture](), seed%2 == 0
	s.declared = len(s.files())
	if s.chance(75) {
		s.gpuType = pick(s, hardware.types...)
	}
	s.geometry = pick(s, "Sockets=2 CoresPerSocket=8 ThreadsPerCore=2", "Sockets=2 CoresPerSocket=8 ThreadsPerCore=2",
		"CPUs=32 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2", "CPUs=32")
	if !s.hooked {
		s.writeGPULines(hardware.flag)
	}
	s.addOtherGres()
	mistakes := slices.Concat(declarationMistakes, fileMistakes)
	if s.hooked {
		mistakes = slices.Concat(declarationMistakes, hookMistakes, hookMistakes)
	}
	for range pick(s, 0, 1, 1, 1, 2, 2) {
		if mistake := pick(s, mistakes...); !slices.Contains(s.mistakes, mistake.name) {
			s.mistakes = append(s.mistakes, mistake.name)
			mistake.apply(s)
		}
	}
	if s.hooked {
		s.lines = slices.Insert(s.lines, s.rng.IntN(len(s.lines)+1), include)
		s.hopeless = s.hopeless || s.declared > len(s.files())-s.lost
	}
	return s
}

// files returns the GPUs' device files, in the runtime's order.
func (s *site) files() []string {
	var files []string
	for _, g := range s.node.AMD {
		files = append(files, fmt.Sprint("/dev/dri/renderD", g.Minor))
	}
	for _, g := range s.node.NVIDIA {
		files = append(files, fmt.Sprint("/dev/nvidia", g.Minor))
	}
	return files
}

func (s *site) writeGPULines(flag string) {
	files := s.files()
	prefix, flags := pick(s, "", "", "NodeName=c1 ", "NodeName=c[1-4] "), pick(s, "", " Flags="+flag)
	withCores, withLinks := strings.Contains(s.geometry, "Sockets") && s.chance(60), s.chance(40)
	if !withCores && !withLinks && s.chance(60) {
		files = []string{strings.Join(files, ",")}
	}
	for i, file := range files {
		line := prefix + "Name=gpu"
		if s.gpuType != "" {
			line += " Type=" + s.gpuType
		}
		line += " File=" + file
		if withCores {
			line += []string{" Cores=0-7", " Cores=8-15"}[2*i/len(files)]
		}
		if withLinks {
			links := slices.Repeat([]string{"1"}, len(files))
			links[i] = "-1"
			line += " Links=" + strings.Join(links, ",")
		}
		s.lines = append(s.lines, line+flags)
	}
}

func (s *site) addOtherGres() {
	if s.chance(45) {
		name, each := pick(s, "shard", "shard", "mps"), pick(s, 4, 100)
		s.types, s.more = append(s.types, name), append(s.more, fmt.Sprintf("%s:%d", name, each*s.declared))
		switch s.rng.IntN(3) {
		case 0:
			s.lines = append(s.lines, fmt.Sprintf("Name=%s Count=%d", name, each*s.declared))
		case 1:
			for _, file := range s.files() {
				s.lines = append(s.lines, fmt.Sprintf("Name=%s Count=%d File=%s", name, each, file))
			}
		}
	}
	if s.chance(25) {
		s.types, s.more = append(s.types, "nic"), append(s.more, "nic:2")
		s.lines = append(s.lines,
			pick(s, []string{}, []string{"Name=nic Count=2"}, []string{"Name=nic File=/dev/null", "Name=nic File=/dev/zero"})...)
	}
}

// edit changes the first match of a pattern in one line that has it.
func (s *site) edit(pattern, replacement string) {
	re := regexp.MustCompile(pattern)
	for _, i := range s.rng.Perm(len(s.lines)) {
		if at := re.FindStringIndex(s.lines[i]); at != nil {
			s.lines[i] = s.lines[i][:at[0]] + re.ReplaceAllString(s.lines[i][at[0]:at[1]], replacement) + s.lines[i][at[1]:]
			return
		}
	}
}

func (s *site) editAll(pattern, replacement string) {
	for i, line := range s.lines {
		s.lines[i] = regexp.MustCompile(pattern).ReplaceAllString(line, replacement)
	}
}

type mistake struct {
	name  string
	apply func(*site)
}

// fatally is a mistake of slurm.conf that no gres.conf can mend.
func fatally(apply func(*site)) func(*site) {
	return func(s *site) {
		apply(s)
		s.hopeless = true
	}
}

var declarationMistakes = []mistake{
	{"a GPU is lost", func(s *site) { s.lost = max(s.lost, 1) }},
	{"all GPUs are lost", func(s *site) { s.lost = len(s.files()) }},
	{"one more is declared", func(s *site) { s.declared++ }},
	{"fewer are declared", func(s *site) { s.declared = pick(s, 1, s.declared-1) }},
	{"another product", fatally(func(s *site) { s.gpuType = "h200" })},
	{"memory", fatally(func(s *site) { s.nodeKeys += " RealMemory=90000000" })},
	{"processors", fatally(func(s *site) { s.geometry = "Sockets=2 CoresPerSocket=16 ThreadsPerCore=2" })},
	{"one socket", func(s *site) { s.geometry = "Sockets=1 CoresPerSocket=16 ThreadsPerCore=2" }},
	{"four sockets", func(s *site) { s.geometry = "Sockets=4 CoresPerSocket=4 ThreadsPerCore=2" }},
	{"no threads", func(s *site) { s.geometry = "Sockets=2 CoresPerSocket=8" }},
	{"overrides", func(s *site) {
		s.extra, s.nodeKeys = append(s.extra, "SlurmdParameters=config_overrides"), s.nodeKeys+" RealMemory=80000000"
	}},
	{"memory percent", func(s *site) {
		s.extra, s.nodeKeys = append(s.extra, "SlurmctldParameters=node_reg_mem_percent=0.01"), s.nodeKeys+" RealMemory=1000000"
	}},
	{"misspelt node key", fatally(func(s *site) { s.nodeKeys += " Wieght=5" })},
	{"a GresType is missing", fatally(func(s *site) { s.types = slices.Delete(s.types, 0, 1) })},
	{"the last GresType is missing", fatally(func(s *site) { s.types = s.types[:max(len(s.types)-1, 0)] })},
	{"a spare GresType", func(s *site) { s.types = append(s.types, pick(s, "shard", "mps", "fpga")) }},
	{"capitals in Gres", fatally(func(s *site) { s.gpuName = "GPU" })},
	{"half typed", fatally(func(s *site) { s.more = append(s.more, pick(s, "gpu:1", "gpu:other:1")) })},
	{"select/linear", fatally(func(s *site) { s.extra = append(s.extra, "SelectType=select/linear", "SelectTypeParameters=CR_Memory") })},
	{"declared twice", fatally(func(s *site) { s.extra = append(s.extra, "NodeName=c[1-2]") })},
	{"no_consume", fatally(func(s *site) { s.gpuType = strings.TrimPrefix(s.gpuType+":no_consume", ":") })},
	{"typed shares", fatally(func(s *site) {
		for i, item := range s.more {
			s.more[i] = strings.Replace(item, ":", ":"+cmp.Or(s.gpuType, "x")+":", 1)
		}
	})},
	{"shards and mps", fatally(func(s *site) {
		s.types, s.more = append(s.types, "shard", "mps"), append(s.more, "shard:8", "mps:800")
	})},
}

var fileMistakes = []mistake{
	{"a line is missing", func(s *site) { s.edit(`.*Name=.*`, "") }},
	{"a line twice", func(s *site) { s.lines = slices.Insert(s.lines, s.rng.IntN(len(s.lines)), pick(s, s.lines...)) }},
	{"shuffled", func(s *site) {
		s.rng.Shuffle(len(s.lines), func(i, j int) { s.lines[i], s.lines[j] = s.lines[j], s.lines[i] })
	}},
	{"one type differs", func(s *site) { s.edit(`Type=\S+`, "Type=other") }},
	{"type in capitals", func(s *site) { s.editAll(`Type=\S+`, "Type="+strings.ToUpper(s.gpuType)) }},
	{"one type is missing", func(s *site) { s.edit(`Type=\S+`, "") }},
	{"no types", func(s *site) { s.editAll(`Type=\S+`, "") }},
	{"one file is missing", func(s *site) { s.edit(`File=\S+`, "") }},
	{"no files", func(s *site) { s.editAll(`File=\S+`, "") }},
	{"a file is no GPU", func(s *site) { s.edit(`File=\S+`, "File=/dev/urandom") }},
	{"cores", func(s *site) {
		s.edit(`Cores=\S+`, "Cores="+pick(s, "0-3", "4-11", "0-15", "0-7,16-23", "0-31", "0-99", "x"))
	}},
	{"cores are added", func(s *site) { s.editAll(`(File=\S+)$`, "$1 Cores="+pick(s, "0-7", "0", "0-31")) }},
	{"links", func(s *site) { s.edit(`Links=\S+`, "Links="+pick(s, "-1,1", "1,1,1,1", "-1,1,1,1,1,1,1,1,1", "-1,x")) }},
	{"flags", func(s *site) {
		s.edit(` Flags=\S+|$`, " Flags="+pick(s, "opencl_env", "no_gpu_env", "no_gpu_env,amd_gpu_env", "amd_gpu_env", "AMD_GPU_ENV"))
	}},
	{"count", func(s *site) { s.edit(` Count=\S+|$`, " Count="+pick(s, "1", "2", "3", "1K", "many")) }},
	{"fewer shares", func(s *site) { s.edit(`(shard|mps) Count=\S+`, "$1 Count="+pick(s, "1", "3")) }},
	{"shares on a range", func(s *site) {
		s.editAll(`^Name=(shard|mps) (Count=\d+)$`, "Name=$1 $2 File="+strings.Join(s.files()[:pick(s, 2, 3, 4)], ","))
	}},
	{"a device twice", func(s *site) { s.editAll(`/dev/zero`, "/dev/null") }},
	{"cores of a card", func(s *site) { s.edit(`File=/dev/null`, "File=/dev/null Cores="+pick(s, "0-7", "0-3")) }},
	{"another share", func(s *site) { s.lines = append(s.lines, "Name="+pick(s, "shard", "mps", "nic")+" Count=4") }},
	{"misspelt key", func(s *site) { s.edit(`File=`, "Fil=") }},
	{"name in capitals", func(s *site) { s.editAll(`Name=gpu`, "Name=GPU") }},
	{"for another node", func(s *site) { s.editAll(`^(NodeName=\S+ )?Name=gpu`, "NodeName=c2 Name=gpu") }},
	{"bare CR", func(s *site) { s.lines = []string{strings.Join(s.lines, "\r")} }},
	{"AutoDetect is off", func(s *site) { s.lines = append(s.lines, pick(s, "AutoDetect=off", "NodeName=c1 AutoDetect=off")) }},
}

var hookMistakes = []mistake{
	{"shards setting", func(s *site) { s.settings = append(s.settings, "shards = "+pick(s, "0", "2", "4", "200")) }},
	{"links setting", func(s *site) { s.settings = append(s.settings, "links = "+pick(s, "yes", "no")) }},
	{"bad setting", func(s *site) {
		s.settings = append(s.settings, pick(s, "quiet_period = 10min", "cors = no", "[health]", "vendor = amdd"))
	}},
	{"exclude", fatally(func(s *site) { s.settings = append(s.settings, "exclude = "+pick(s, s.files()...)) })},
	{"renamed", fatally(func(s *site) { s.settings = append(s.settings, "[types]", "mi210 = ours", "a100 = ours") })},
	{"not following", fatally(func(s *site) { s.settings = append(s.settings, "follow_slurm = no") })},
	{"own lines", func(s *site) { s.writeGPULines("amd_gpu_env") }},
	{"AutoDetect is off", func(s *site) { s.lines = append(s.lines, pick(s, "AutoDetect=off", "NodeName=c[1-2] AutoDetect=off")) }},
	{"global AutoDetect", func(s *site) {
		if len(s.node.AMD) > 0 { // On other nodes, slurmd spins for ever in some releases of the library.
			s.lines = append(s.lines, "AutoDetect=rsmi")
		}
	}},
	{"forced AutoDetect line", func(s *site) { s.settings = append(s.settings, "autodetect_off = "+pick(s, "node", "global", "none")) }},
}

func (s *site) slurmConf() []string {
	gpus := s.gpuName + ":" + strings.TrimPrefix(s.gpuType+":", ":") + strconv.Itoa(s.declared)
	line := "NodeName=c1 " + s.geometry + s.nodeKeys + " Gres=" + strings.Join(append([]string{gpus}, s.more...), ",")
	types := "# GresTypes= is not set"
	if len(s.types) > 0 {
		types = "GresTypes=" + strings.Join(s.types, ",")
	}
	return append(slices.Clone(s.extra), types, line)
}

func (s *site) String() string {
	return fmt.Sprintf("%s, %d lost, %q\n%s\n%s\n%s", s.fixture, s.lost, s.mistakes, strings.Join(s.slurmConf(), "\n"),
		strings.Join(s.lines, "\n"), strings.Join(s.settings, "\n"))
}

// start boots the node, without its lost GPUs, and writes the site's files.
func (s *site) start(t *testing.T) *sim.Host {
	n, files := s.node, s.files()
	n.AMD, n.NVIDIA = n.AMD[:max(len(n.AMD)-s.lost, 0)], n.NVIDIA[:max(len(n.NVIDIA)-s.lost, 0)]
	h := sim.Boot(t, n)
	// slurmd takes 20 s to die of a missing file, so most losses leave theirs behind, as NVIDIA's do.
	if s.chance(85) {
		for i, file := range files[len(files)-s.lost:] {
			h.Device(file, 900+i)
		}
	}
	h.Configure(strings.Join(s.lines, "\n"), s.slurmConf()...)
	h.Put(settings, noController+"source = kernel\n"+strings.Join(s.settings, "\n"))
	return h
}
