package tests

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

// workingSite is a cluster that works, and of which only c1 runs for real.
type workingSite struct {
	fixture string
	// slurmConf ends slurm.conf. included is a file that it may include as more.conf.
	slurmConf, included, gresConf string
	// mistake pairs texts of the files with wrong ones. They are put in after the jobs have run, and before the patch is made.
	mistake []string
	// answering are the nodes that answer as c1 does. small has less memory, and broken has lost a GPU.
	answering     []string
	small, broken string
	// requests are srun's arguments for jobs that run on c1, and refused those for jobs that must not.
	requests, refused []string
	// prefix, if not "", is where gresgen is installed, and the patch then adds its scripts.
	prefix string
}

func (s workingSite) String() string {
	return fmt.Sprintf("%s, answers of %q, %q (small) and %q (broken), mistake %q, prefix %q\n%s\n-- more.conf\n%s\n-- gres.conf\n%s",
		s.fixture, s.answering, s.small, s.broken, s.mistake, s.prefix, s.slurmConf, s.included, s.gresConf)
}

func (s workingSite) write(t *testing.T, h *sim.Host, mistake ...string) {
	wrong := strings.NewReplacer(mistake...)
	h.Configure("", wrong.Replace(s.slurmConf))
	// Put would end the last line.
	for name, content := range map[string]string{"gres.conf": s.gresConf, "more.conf": s.included} {
		if err := os.WriteFile(h.Root+sim.SlurmDir+"/"+name, []byte(wrong.Replace(content)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func (s workingSite) answers(t *testing.T, h *sim.Host) string {
	var all strings.Builder
	record := h.Must(words("gresgen detect --format json")...)
	add := func(name string, edit func(*gres.Node)) {
		n, err := gres.Decode([]byte(record))
		if err != nil {
			t.Fatal(err)
		}
		n.Name = name
		edit(n)
		data, _ := json.Marshal(n)
		all.WriteString(name + ": " + string(data) + "\n")
	}
	for _, name := range s.answering {
		add(name, func(*gres.Node) {})
	}
	if s.small != "" {
		add(s.small, func(n *gres.Node) { n.MemoryMiB, n.Slurm.RealMemory = 900, 896 })
	}
	if s.broken != "" {
		add(s.broken, func(n *gres.Node) {
			n.Missing = []gres.GPU{{Vendor: n.GPUs[0].Vendor, PCI: "0000:ee:00.0", Omitted: gres.OmitLost}}
		})
	}
	return all.String()
}

// clusterLife is how the real Slurm behaves with some files.
type clusterLife struct {
	// nodes is from shownNodes. variables has, for each request that ran, the GPU variables that its job got.
	nodes     map[string]string
	variables map[string][]string
	// ownScripts are the site's scripts that ran for a job, in order. recorded is set if gresgen's prolog and epilog did.
	ownScripts string
	recorded   bool
}

var gpuVariable = regexp.MustCompile(`(?m)^(\w+_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL)\b`)

// live starts Slurm afresh, runs the hook as slurmd's unit does, and tries each request.
func (s workingSite) live(h *sim.Host) clusterLife {
	h.Must("sh", "-c", "cd "+sim.SlurmDir+" && rm -rf state/* spool/*")
	h.Put(fragment, "")
	h.StartController()
	life := clusterLife{nodes: shownNodes(h), variables: map[string][]string{}}
	h.Must(words("gresgen apply --wait 0")...)
	h.StartSlurmd()
	if s.prefix != "" {
		life.ownScripts, life.recorded = scriptsOfAJob(h)
	}
	for _, request := range slices.Concat(s.requests, s.refused) {
		if r := h.Run(words("srun --nodes=1 --nodelist=c1 " + request + " env")...); r.Code == 0 {
			life.variables[request] = gpuVariable.FindAllString(r.Out, -1)
		}
	}
	h.Run("pkill", "-KILL", "slurm")
	h.AwaitOutput("exit 1", "pgrep", "slurm")
	return life
}

// notesOn returns the lines of the patch's stderr that are about a node.
func notesOn(node, stderr string) (notes string) {
	for line := range strings.Lines(stderr) {
		hosts, _, _ := strings.Cut(strings.TrimPrefix(line, "gresgen: warning: "), ": ")
		if list, _ := slurmconf.ParseHostList(hosts); list.Contains(node) {
			notes += line
		}
	}
	return notes
}

// namedAs maps each field of scontrol's output to the word that stderr must use if the field changes. Nothing else may change.
var namedAs = map[string]string{"Gres": "Gres", "RealMemory": "RealMemory", "CPUTot": "CPUs", "AvailableFeatures": "Features",
	"MemSpecLimit": "MemSpecLimit", "CPUSpecList": "CpuSpecList", "CoreSpecCount": "CpuSpecList"}

func (s workingSite) compare(t *testing.T, before, after clusterLife, stderr string) {
	for _, request := range s.requests {
		was, ran := before.variables[request]
		is, runs := after.variables[request]
		if !ran || !runs {
			t.Errorf("srun %s: ran %t, runs %t", request, ran, runs)
		}
		for _, variable := range was {
			_, named, _ := strings.Cut(notesOn("c1", stderr), "no longer ")
			if runs && !slices.Contains(is, variable) && !strings.Contains(named, variable) {
				t.Errorf("srun %s has lost %s without a word", request, variable)
			}
		}
	}
	for _, request := range s.refused {
		if _, runs := after.variables[request]; runs {
			t.Errorf("srun %s runs now", request)
		}
	}
	equal(t, "the site's own scripts", after.ownScripts, before.ownScripts)
	if s.prefix != "" && !after.recorded {
		t.Error("gresgen's prolog and epilog have not both run")
	}
	all := maps.Clone(before.nodes)
	maps.Copy(all, after.nodes)
	for item := range all {
		node, key, _ := strings.Cut(item, " ")
		was, is, notes := before.nodes[item], after.nodes[item], notesOn(node, stderr)
		isNew := before.nodes[node+" NodeAddr"] == ""
		switch {
		case isNew && key == "Partitions":
			contains(t, notes, strings.Split(is, ",")...)
		case isNew, was == is:
		// It keeps the mistake.
		case s.mistake != nil && strings.Contains(notes, ": left as it is") && (key == "RealMemory" || key == "CPUTot"):
		case namedAs[key] == "" || !strings.Contains(notes, namedAs[key]):
			t.Errorf("%s changes from %q to %q without a word", item, was, is)
		}
	}
}

// takePatch demands that all that worked still does, that a second patch is empty, and that the way back is exact.
// It returns the patch's output.
func (s workingSite) takePatch(t *testing.T) sim.Result {
	sim.Need(t, "patch", "slurmd")
	h := boot(t, s.fixture)
	// With NoHold, Slurm 22.05 skips every prolog of a job whose first step reaches the node early.
	if !h.SlurmFrom(24) {
		s.slurmConf, s.included = strings.ReplaceAll(s.slurmConf, "NoHold", "Alloc"), strings.ReplaceAll(s.included, "NoHold", "Alloc")
	}
	t.Log(s)
	h.Put(settings, noController+"source = kernel")
	s.write(t, h)
	merge := words("gresgen merge --format patch /run/answers --slurm-conf " + sim.SlurmDir + "/slurm.conf")
	if s.prefix != "" {
		merge = slices.Concat([]string{installWithScripts(h, s.prefix)}, merge[1:], []string{"--scripts"})
	}
	before := s.live(h)
	s.write(t, h, s.mistake...)
	h.Put("/run/answers", s.answers(t, h))
	sums := func() string { return h.Must("sh", "-c", "cd "+sim.SlurmDir+" && ls && sha256sum *.conf") }
	original := sums()

	r := h.Expect(0, merge)
	t.Log(r)
	apply := func(flags string) {
		if r.Out != "" {
			h.Put("/run/patch", r.Out)
			lacks(t, h.Must(words("patch -p1 --batch -i /run/patch -d "+sim.SlurmDir+" "+flags)...), "offset", "fuzz")
		}
	}
	apply("--forward")
	equal(t, "a second patch", h.Must(merge...), "")
	callOurScripts(h, r.Err)
	s.compare(t, before, s.live(h), r.Err)
	apply("--reverse")
	equal(t, "the files after the way back", sums(), original)
	return r
}

func TestPatchTakesNothingAway(t *testing.T) {
	t.Parallel()
	const (
		processors = " Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 "
		four       = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]"
	)
	var templated strings.Builder
	for node := 1; node <= 4; node++ {
		templated.WriteString("\n####\n# Made from a template\n####\n\n# Its GPUs:\n\n")
		for minor := 128; minor <= 131; minor++ {
			fmt.Fprintf(&templated, "#\nNodeName=c%d Name=gpu Type=mi210 File=/dev/dri/renderD%d\n\n", node, minor)
		}
	}
	for name, c := range map[string]struct {
		workingSite
		says string
	}{
		"a withheld GPU": {workingSite{fixture: "a100", slurmConf: "NodeName=c1" + processors + "Gres=gpu:a100:3",
			gresConf: "Name=gpu Type=a100 File=/dev/nvidia[0-1,3]\n", requests: []string{"--gpus=3"}, refused: []string{"--gpus=4"}},
			"exclude = nvidia2"},
		"a type of the site's": {workingSite{fixture: "mi210", slurmConf: "NodeName=c1" + processors + "Gres=gpu:mi210:3,gpu:debug:1",
			gresConf: "Name=gpu Type=mi210 File=/dev/dri/renderD[128-130] Cores=0-7\nName=gpu Type=debug File=/dev/dri/renderD131\n",
			requests: []string{"--gres=gpu:debug:1"}}, "the type debug"},
		"a second flag": {workingSite{fixture: "mi210", slurmConf: "NodeName=c1" + processors + "Gres=gpu:mi210:4",
			gresConf: four + " Flags=amd_gpu_env,nvidia_gpu_env\n", requests: []string{"--gpus=1"}}, "Flags=nvidia_gpu_env"},
		"a last line that continues": {workingSite{fixture: "mi210",
			slurmConf: "NodeName=c[1-2] NodeAddr=127.0.0.[1-2]" + processors + "Gres=gpu:mi210:4",
			gresConf:  "NodeName=c[1-2] " + four + " \\\n", requests: []string{"--gpus=4"}}, "+Include"},
		"a range of ports": {workingSite{fixture: "mi210", gresConf: four + "\n", small: "c2", requests: []string{"--gpus=4"},
			slurmConf: "NodeName=c[1-3] NodeAddr=127.0.0.1 Port=17001-17003 RealMemory=1000" + processors + "Gres=gpu:mi210:4"},
			"Port=17002"},
		"the way back from a template": {workingSite{fixture: "mi210", gresConf: templated.String(), answering: words("c2 c3 c4"),
			slurmConf: "NodeName=c[1-4] NodeAddr=127.0.0.[1-4]" + processors + "Gres=gpu:mi210:4", requests: []string{"--gpus=4"}},
			"+Include"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.answering = append(c.answering, "c1")
			contains(t, c.takePatch(t).String(), c.says)
		})
	}
}

// The remedy for a withheld GPU, followed to the letter.
func TestHandOverWithAGPUWithheld(t *testing.T) {
	t.Parallel()
	sim.Need(t, "patch")
	h := boot(t, "a100")
	s := workingSite{slurmConf: "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:a100:3",
		gresConf: "Name=gpu Type=a100 File=/dev/nvidia[0-1,3]\n", requests: []string{"--gpus=3"}, refused: []string{"--gpus=4"}}
	s.write(t, h)
	h.Put(settings, noController+"source = kernel")
	take := []string{"sh", "-c",
		"gresgen detect --format json | gresgen merge --format patch --slurm-conf $SLURM_CONF | patch -p1 -d " + sim.SlurmDir}
	for _, setting := range regexp.MustCompile("`(\\w+ = [^`]+)`").FindAllStringSubmatch(h.Expect(0, take).Err, -1) {
		h.Put(settings, h.Get(settings)+setting[1])
	}
	h.Expect(0, take, "patching file gres.conf")
	life := s.live(h)
	s.compare(t, life, life, "")
	contains(t, h.Get(fragment), "/dev/nvidia3")
	lacks(t, h.Get(fragment), "/dev/nvidia2")
}

func TestPatchOfGeneratedSites(t *testing.T) {
	t.Parallel()
	for _, seed := range seeds(t, "PATCH_SITES", "0-7") {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			generateWorking(uint64(seed)).takePatch(t)
		})
	}
}
