package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestSlurmTakesTheMergedFiles(t *testing.T) {
	t.Parallel()
	sim.Need(t, "pdsh")
	h := boot(t, "mi250x")
	removeLibrary(h) // so that each node also warns
	h.Put("/run/a100.json", boot(t, "a100").Must(words("gresgen detect --format json --node-name n1")...))
	h.Must("sh", "-c", "pdsh -R exec -w 'c[1-12]' gresgen detect --format json --node-name %h >/run/all 2>&1")
	merged := func(format string) string {
		return h.Expect(0, words("gresgen merge /run/all /run/a100.json --format "+format), "skipped 12 lines").Out
	}
	nodes := merged("node")
	contains(t, nodes, "NodeName=c[1-12] CPUs=128 ", "\nNodeName=n1 ")
	h.Configure(merged("gres"), nodes)
	h.Put("/etc/hosts", "127.0.0.1 localhost c1\n127.0.0.2 c2 c3 c4 c5 c6 c7 c8 c9 c10 c11 c12 n1")
	h.StartController()
	h.StartSlurmd()
	if pair := jobGPUs(h, "--gpus=mi250x:2"); !slices.Contains([]string{"0,1", "2,3", "4,5", "6,7"}, pair) {
		t.Errorf("the job got %s, which is no wired pair", pair)
	}
	h.Expect(0, words("gresgen check"), "0 errors, 0 warnings")
	h.Expect(0, words("gresgen merge /run/all --slurm-conf", sim.SlurmDir+"/slurm.conf"), "did not answer\n  n1")
	h.Expect(0, []string{"sh", "-c", "pdsh -R exec -w 's[1-3]' gresgen snapshot --node-name %h 2>&1 | gresgen merge"}, "s[1-3]",
		"8 × mi250x")
}

func TestMergeFoldsHealth(t *testing.T) {
	t.Parallel()
	sim.Need(t, "pdsh", "dshbak")
	h := boot(t, "mi210")
	h.Put(settings, "source = kernel\nrecheck = 0")
	h.Must(words("pdsh -R exec -w c[1-4] gresgen accept --node-name %h --state-dir /run/%h")...)
	ask := func(hosts, command string) {
		h.Run("sh", "-c", "pdsh -R exec -w '"+hosts+"' gresgen "+command+" --format json --node-name %h >>/run/all 2>&1")
	}
	ask("c[1-4]", "detect")
	ask("c[1-2]", "health --state-dir /run/%h")
	h.Hide(sim.PCI(sim.Address(1), ""))
	ask("c[3-4]", "health --state-dir /run/%h")
	for _, command := range []string{"gresgen merge /run/all", "dshbak -c /run/all | gresgen merge"} {
		r := h.Expect(0, []string{"sh", "-c", command}, "2 with a fault", "14 of 16", "  c[3-4]\n    error: "+sim.Address(1), "[gpu-lost]")
		lacks(t, r.Out, "No node differs")
		equal(t, "the warnings of "+command, r.Err, "")
	}
}

func TestMergeRejoinsSrunsPieces(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi300x-cpx")
	cluster(h)
	h.Must("sh", "-c",
		`srun --label --ntasks=11 sh -c 'gresgen detect --source kernel --format json --node-name g$SLURM_PROCID' >/run/all 2>&1`)
	if pieces := strings.Count(h.Get("/run/all"), "\n"); pieces < 200 {
		t.Fatalf("srun made only %d pieces", pieces)
	}
	h.Expect(0, words("gresgen merge /run/all"), "11 nodes of 1 kind", "g[0-10]", "63 × mi300x_cpx")
}

func TestMergeShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	sim.Need(t, "script")
	h := boot(t, "mi210")
	h.Start("/run/screen", "script", "-qfc", "(gresgen detect --format json; sleep 600) | gresgen merge", "/dev/null")
	h.AwaitFile("/run/screen", "1 node so far")
}

func TestHostListsAgreeWithScontrol(t *testing.T) {
	t.Parallel()
	h := boot(t, "cpu-only")
	h.Configure("", "NodeName=c1")
	random := rand.New(rand.NewPCG(7, 2026))
	prefixes := []string{"c", "g", "gpu-", "r1n", "r2n", "r10n", "r02n", "rack1-a", "Node", "a.b", "x_", ""}
	for range 150 {
		unique := map[string]bool{}
		var names []string
		for range 1 + random.IntN(5) {
			prefix, width, first := prefixes[random.IntN(len(prefixes))], random.IntN(4), []int{0, 5, 95, 995}[random.IntN(4)]
			suffix := []string{"", "", "", "", "-ib"}[random.IntN(5)]
			for range 1 + random.IntN(14) {
				name := fmt.Sprintf("%s%0*d%s", prefix, width, first+random.IntN(12), suffix)
				if prefix != "" && random.IntN(25) == 0 {
					name = prefix
				}
				if !unique[name] {
					unique[name], names = true, append(names, name)
				}
			}
		}
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		folded := slurmconf.Fold(names)
		equal(t, "folding "+strings.Join(names, ","), folded, h.Must("scontrol", "show", "hostlistsorted", strings.Join(names, ",")))

		written := folded + fmt.Sprintf(",r[%d-10]n[08-1%d,7]", 8+random.IntN(3), random.IntN(3))
		list, err := slurmconf.ParseHostList(written)
		if err != nil {
			t.Fatal(err)
		}
		expanded, _ := list.Expand()
		equal(t, "expanding "+written, strings.Join(expanded, "\n"), h.Must("scontrol", "show", "hostnames", written))
	}
}
