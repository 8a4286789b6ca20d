package tests

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/tests/sim"
)

const (
	handWrittenNodes = `GresTypes=gpu,nic
NodeName=DEFAULT Weight=20 TmpDisk=7 Sockets=2
# The first rack
NodeName=c[1-6] NodeAddr=127.0.0.[1-6] CoresPerSocket=64 RealMemory=1000 \
  Gres=gpu:MI250:8,nic:4 Features=rack1,ib MemSpecLimit=100 # bought in 2023
Include more.conf`
	handWrittenGres = `# Copied from the vendor's guide
NodeName=c[1-6] Name=gpu Type=MI250 File=/dev/dri/renderD[128-131] Cores=64-127
NodeName=c[1-6] Name=gpu Type=MI250 File=/dev/dri/renderD[132-135] Cores=0-63
NodeName=c[1-6] Name=nic Count=4
NodeName=m[1-2] Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]`
)

// shownNodes returns what the controller has read of each node's line, by "node key".
func shownNodes(h *sim.Host) map[string]string {
	shown := map[string]string{}
	keys := regexp.MustCompile(`\b(NodeAddr|NodeHostName|Port|Weight|TmpDisk|AvailableFeatures|MemSpecLimit|CoreSpecCount|CPUSpecList|` +
		`CPUTot|RealMemory|Gres|Partitions)=([^ (\n]*)`)
	for line := range strings.Lines(h.Must(words("scontrol --oneliner show node")...)) {
		name := strings.TrimPrefix(strings.Fields(line)[0], "NodeName=")
		for _, match := range keys.FindAllStringSubmatch(line, -1) {
			shown[name+" "+match[1]] = match[2]
		}
	}
	return shown
}

// c1 is the canary, and runs for real, with the memory of the machine that runs the test.
// c3 has less memory, c4 has lost a GPU, and c5 lacks gresgen.
func TestRollout(t *testing.T) {
	t.Parallel()
	sim.Need(t, "patch")
	h := boot(t, "mi250x")
	answer := func(node *sim.Host, names ...string) (text string) {
		for _, name := range names {
			text += name + ": " + node.Must(words("gresgen detect --source kernel --format json --node-name", name)...) + "\n"
		}
		return text
	}
	broken := boot(t, "mi250x")
	small := regexp.MustCompile(`"memory_mib":\d+,"gpus"(.*)"real_memory":\d+`).ReplaceAllString(answer(h, "c3"),
		`"memory_mib":900,"gpus"$1"real_memory":896`)
	broken.Remove(sim.PCI(sim.Address(7), "driver"))
	h.Put("/run/answers", answer(h, "c1", "c2", "c6")+small+answer(broken, "c4")+answer(boot(t, "mi210"), "m1", "m2")+
		"c5: bash: gresgen: command not found")
	h.Put("/run/canary", answer(h, "c1"))

	h.Configure(handWrittenGres, handWrittenNodes)
	h.Put(sim.SlurmDir+"/more.conf",
		"NodeName=m[1-2] NodeAddr=127.0.1.[2,1] CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2 Gres=gpu:mi210:2")
	h.Put(fragment, "") // as the package makes it
	files := func() string { return h.Must("sh", "-c", "cd "+sim.SlurmDir+" && cat slurm.conf more.conf gres.conf") }
	restart := func(fragmentHas string) map[string]string {
		h.Run("pkill", "-KILL", "slurm")
		h.AwaitOutput("exit 1", "pgrep", "slurm")
		h.Must("sh", "-c", "rm -rf "+sim.SlurmDir+"/state/*")
		h.StartController()
		declared := shownNodes(h)
		h.Must(words("gresgen apply --wait 0")...)
		contains(t, h.Get(fragment), fragmentHas)
		h.StartSlurmd()
		return declared
	}
	patch := func(answers string, says ...string) string {
		diff := h.Expect(0, words("gresgen merge --format patch --slurm-conf "+sim.SlurmDir+"/slurm.conf", answers), says...).Out
		if diff != "" {
			h.Put(answers+".patch", diff)
			h.Must("patch", "-p1", "-d", sim.SlurmDir, "-i", answers+".patch")
		}
		return diff
	}
	original, before := files(), restart("stands aside")
	h.Expect(1, words("gresgen check --from /run/answers"), ",6]\n  error", "[cores-wrong-socket]", "c3\n  error", "[real-memory]",
		"c4\n  error", "[no-driver]",
		"m[1-2]\n", "so Slurm drops the rest", "c5\n  warning: unchecked", "c5: bash: gresgen: command not found")

	patch("/run/canary", "c[2-6],m[1-2]: left as it is")
	if diff := cmp.Diff(before, restart("Type=MI250 File=/dev/dri/renderD135")); diff != "" {
		t.Errorf("the canary's patch changed what is declared:\n%s", diff)
	}
	h.Expect(0, words("gresgen check"), "0 errors, 0 warnings")
	if pair := jobGPUs(h, "--gres=gpu:MI250:2,nic:1"); !slices.Contains([]string{"0,1", "2,3", "4,5", "6,7"}, pair) {
		t.Errorf("the canary's job got %s, which is no wired pair", pair)
	}

	patch("/run/answers", "c4: left as it is: the GPU "+sim.Address(7), "c5: left as it is: did not answer")
	want := maps.Clone(before)
	want["c3 RealMemory"], want["m1 Gres"], want["m2 Gres"] = "896", "gpu:mi210:4", "gpu:mi210:4"
	if diff := cmp.Diff(want, restart("Type=MI250 File=/dev/dri/renderD135")); diff != "" || want["m2 NodeAddr"] != "127.0.1.1" ||
		want["c6 Weight"] != "20" {
		t.Errorf("the controller reads the patched files so (-want +got):\n%s\nof %v", diff, want)
	}
	contains(t, files(), "# The first rack", "# bought in 2023", "# Copied from", "NodeName=c[4-5] Name=gpu", "NodeName=c[1-6] Name=nic")
	equal(t, "a second patch", patch("/run/answers"), "")
	h.Expect(0, []string{"sh", "-c", "grep -v ^c4: /run/answers | gresgen check --from -"}, "6 nodes: 0 errors")

	for _, applied := range []string{"/run/answers.patch", "/run/canary.patch"} {
		h.Must("patch", "-R", "-p1", "-d", sim.SlurmDir, "-i", applied)
	}
	equal(t, "the files after the way back", files(), original)
	if diff := cmp.Diff(before, restart("stands aside")); diff != "" {
		t.Errorf("the way back:\n%s", diff)
	}
}
