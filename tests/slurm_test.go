package tests

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// Every fixture has the geometry that slurmd finds, registers, and passes our own check.
func TestNodesRegister(t *testing.T) {
	t.Parallel()
	for name := range sim.Fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, name)
			cluster(h)
			line := h.Get("/run/gresgen/node.conf")
			removeLibrary(h) // A newer slurmd -C loads it, and 5.2.3 spins on a five-digit PCI domain.
			geometry := regexp.MustCompile(`CPUs=.*ThreadsPerCore=\d+`)
			equal(t, "geometry", geometry.FindString(line), geometry.FindString(h.Must("slurmd", "-C")))
			contains(t, regexp.MustCompile(`\(S:[^)]*\)`).ReplaceAllString(h.State(), ""),
				strings.TrimPrefix(regexp.MustCompile(`Gres=\S+`).FindString(line), "Gres="))
			if code := map[string]string{"integrated-first": "[index-shift]", "a100-mig": "[needs-constrain]"}[name]; code != "" {
				h.Expect(1, words("gresgen check"), code)
			} else {
				h.Expect(0, words("gresgen check"), "0 errors")
			}
		})
	}
	// The lab has captures of real machines, which cannot be part of the project.
	lab := cmp.Or(os.Getenv("GRESGEN_LAB"), filepath.Join(repo, "../shared/lab"))
	if _, err := os.Stat(lab); err == nil {
		t.Run("lab", func(t *testing.T) {
			t.Parallel()
			sim.Need(t, "python3", "slurmctld", "munged")
			boot(t, "cpu-only") // skips without root
			for _, script := range []string{"compare", "../cases/run"} {
				lacks(t, run(t, "", filepath.Join(lab, script), filepath.Join(binDir, "gresgen")), "wrong")
			}
		})
	}
}

func jobGPUs(h *sim.Host, request string) string {
	return h.Must("srun", request, "printenv", "ROCR_VISIBLE_DEVICES")
}

// The reference site: configless, MI250 declared for MI250X, no library, and no slurm.conf on the node.
func TestConfigless(t *testing.T) {
	t.Parallel()
	const options = "SLURMD_OPTIONS=--conf-server c1"
	for name, gresConf := range map[string]string{
		"include alone":             include,
		"after a global AutoDetect": "AutoDetect=nvml\n" + include,
		"beside a node's":           "NodeName=c[1-4] AutoDetect=off\n" + include,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi250x")
			removeLibrary(h)
			h.Configure(gresConf, "SlurmctldParameters=enable_configless", "NodeName=c1 Sockets=2 CoresPerSocket=64 Gres=gpu:MI250:8")
			h.Put(fragment, "")
			h.StartController()
			h.Expect(0, []string{"-u", "SLURM_CONF", options, "gresgen", "apply"}, "lib not found")
			contains(t, h.Get(fragment), "\nAutoDetect=off\n", "Type=MI250 File=/dev/dri/renderD128 Cores=0-63 ")
			h.Start("/run/slurmd.log", words("-u SLURM_CONF slurmd -D --conf-server c1")...)
			h.AwaitState("idle|gpu:MI250:8")
			equal(t, "the job's GPUs", jobGPUs(h, "--gres=gpu:MI250:2"), "0,1")

			h.Put("/etc/sysconfig/slurmd", `SLURMD_OPTIONS="--conf-server=c1:6817"`)
			h.Expect(0, words("-u SLURM_CONF gresgen check"), "0 errors")
			h.Expect(0, words("-u SLURM_CONF gresgen doctor"), "included and current", "c1 is IDLE")
			h.Stop("TERM", "slurmctld")
			h.Expect(0, words("-u SLURM_CONF gresgen detect --format gres"), "[slurm-remembered]", "Type=MI250 ")
		})
	}
}

func TestConfiglessNodeWithAnotherName(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Configure("", "SlurmctldParameters=enable_configless",
		"NodeName=gpu7 NodeHostname=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:Instinct:4,shard:8")
	h.StartController()
	for _, command := range []string{"-u SLURM_CONF SLURM_CONF_SERVER=c1 gresgen", "gresgen"} {
		h.Expect(0, words(command+" detect --format node"), "NodeName=gpu7 ", "Gres=gpu:Instinct:4,shard:8")
	}
}

func TestSitesAutoDetectDoesNotKillSlurmd(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Configure("NodeName=c[1-2] AutoDetect=rsmi\n"+include, "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:mi210:4")
	h.Expect(0, words("gresgen apply"), "[site-autodetect]")
	lacks(t, h.Get(fragment), "AutoDetect", "Links")
	h.StartController()
	h.StartSlurmd()
	contains(t, h.State(), "gpu:mi210:4")
}

func TestDeclarations(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ parameters, node, want, request string }{
		"NUMA as socket": {
			"numa_node_as_socket", "Sockets=4 CoresPerSocket=16 ThreadsPerCore=2 Gres=gpu:mi250x:8", "renderD128 Cores=48-63 ", "--gpus=1",
		},
		"L3 as socket": {"l3cache_as_socket", "Sockets=8 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:8", "renderD128 Links", "--gpus=1"},
		"no geometry": {
			"", "CPUs=128 Gres=gpu:AMD_Instinct_MI250X:8", "Type=AMD_Instinct_MI250X File=/dev/dri/renderD128 Links", "--gpus=1",
		},
		"shards": {
			"", "Sockets=1 CoresPerSocket=64 ThreadsPerCore=2 Gres=gpu:mi250x:8,shard:32", "\nName=shard Count=32\n", "--gres=shard:2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi250x-nps4")
			h.Put(settings, "links = yes")
			h.Configure(include, "SlurmdParameters="+cmp.Or(c.parameters, "shutdown_on_reboot"), "NodeName=c1 "+c.node)
			h.Must("gresgen", "apply")
			contains(t, h.Get(fragment), c.want)
			h.StartController()
			h.StartSlurmd()
			h.Expect(0, words("srun "+c.request+" gresgen verify"), "ok: the runtime")
			h.Expect(0, words("gresgen check"), "0 errors")
		})
	}
}

func TestDynamicNode(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Configure(include, "MaxNodeCount=8")
	h.Must("gresgen", "apply")
	h.StartController()
	h.Start("/run/slurmd.log", "sh", "-c", `. /run/gresgen/slurmd.env && exec slurmd -D -Z --conf "$GRESGEN_SLURMD_CONF"`)
	h.AwaitState("idle|gpu:mi210:4")
	h.Expect(0, words("srun --constraint=gfx90a --gpus=mi210:2 gresgen verify"), "ok: the runtime")
}

var asNobody = words("setpriv --reuid=65534 --regid=65534 --clear-groups")

func TestInsideJobs(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210-three-orders")
	cluster(h)
	before := h.Get(fragment)
	for _, command := range []string{"apply", "accept"} {
		h.Expect(2, words("srun --gpus=1 gresgen "+command), "inside a Slurm job")
	}
	equal(t, "the fragment", h.Get(fragment), before)
	h.Expect(0, slices.Concat(asNobody, words("srun --gpus=2 gresgen verify")), sim.Address(3), "renderD129", "ok: the runtime")
	h.Expect(0, words("srun --ntasks=2 --gpus-per-task=1 gresgen verify"), "ok: the runtime")
	h.Expect(1, words("srun --gpus=2 env ROCR_VISIBLE_DEVICES=0,5 gresgen verify"), "[job-gpu-foreign]", "[job-gpu-unusable]")
	h.Expect(1, words("srun gresgen verify"), "[job-no-gpus]")
	h.Expect(2, words("gresgen verify"), "not inside a Slurm job")
	h.Must("sbatch", "--wait", "--output=/run/batch.out", repo+"/examples/verify.sbatch")
	if got := strings.Count(h.Get("/run/batch.out"), "ok: the runtime"); got != 2 {
		t.Errorf("the sample script verified %d times, want 2", got)
	}
}

func TestVerifyCatchesAShiftedIndex(t *testing.T) {
	t.Parallel()
	h := boot(t, "integrated-first")
	cluster(h)
	h.Expect(1, words("srun --gpus=1 gresgen verify"), "the runtime will use /dev/dri/renderD128, which the job was not given")
}

// These are the mistakes that the generated sites do not make, or that doctor has to explain.
func TestCheckAgreesWithSlurm(t *testing.T) {
	t.Parallel()
	const lines = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-129] Flags=amd_gpu_env\nName=gpu Type=mi210 File=/dev/dri/renderD[130-131]"
	for name, c := range map[string]struct {
		gresConf, gres string
		want           sim.Outcome
	}{
		"type's case": {lines, "gpu:MI210:4", sim.Invalid},
		"BOM":         {"\ufeff" + lines, "gpu:mi210:4", sim.SlurmdDies},
		"AutoDetects": {"NodeName=c1 AutoDetect=off\nNodeName=c[1-2] AutoDetect=rsmi\n" + lines, "gpu:4", sim.SlurmdDies},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi210")
			h.Configure(c.gresConf, mi210Geometry+"Gres="+c.gres)
			outcome, why := h.Verdict()
			equal(t, why, string(outcome), string(c.want))
			h.StartController()
			code, findings := findingsOf(t, h, "check")
			if code != 1 || string(findings[0].Effect) != string(c.want) {
				t.Errorf("exit %d, %v", code, findings)
			}
			if c.want == sim.Invalid {
				h.Start("/run/slurmd.log", "slurmd", "-D")
				h.AwaitState("inval")
				h.Expect(1, words("gresgen doctor"), "INVALID_REG", "the node's reason is: gres/gpu", "[type-mismatch]")
			}
		})
	}
}
