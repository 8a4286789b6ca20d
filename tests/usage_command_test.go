package tests

import (
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestUsageIsLikeTime(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Must(words("install -d -m 777 /run/out")...)
	shell := func(script string) []string { return slices.Concat(asNobody, []string{"bash", "-c", script}) }

	r := h.Expect(7, shell(`echo in | gresgen usage -- sh -c 'cat; echo err >&2; exit 7'`), "err\nCommand (sh)", "renderD131")
	equal(t, "stdout", r.Out, "in\n")
	h.Expect(127, shell("gresgen usage -- nothing"), "nothing: no such file")
	h.Expect(0, shell(`gresgen usage -- sh -c 'echo kept >&5' 5>&1 2>/dev/null`), "kept")
	h.Expect(0, shell(`gresgen usage -- sh -c 'kill -SEGV $$'; echo $?`), "Segmentation fault", "139", "renderD128")
	h.Expect(0, shell(`nohup gresgen usage -- sh -c 'kill -HUP $$; echo alive'`), "alive")
	h.Expect(0, shell("gresgen usage --output /nowhere/json -- true"), "cannot write the report", "renderD128")
	h.Expect(0, shell("gresgen usage -- true 2>&1 | true; exit ${PIPESTATUS[0]}"))

	// The wrapper's own name reaches the command through the wrapper, and the command's name reaches it directly.
	h.Put("/run/counts", `trap 'echo usr1' USR1; trap 'echo term; exit 5' TERM; echo ready; while :; do sleep 0.05 & wait; done`)
	wait := h.Start("/run/out/log", words("gresgen usage -- sh /run/counts")...)
	h.AwaitFile("/run/out/log", "ready")
	h.Must(words("pkill -USR1 -f /run/counts$")...)
	h.AwaitFile("/run/out/log", "usr1")
	h.Must(words("pkill -TERM -f ^gresgen")...)
	if code := wait(); code != 5 || !strings.HasPrefix(h.Get("/run/out/log"), "ready\nusr1\nterm\nCommand") {
		t.Errorf("exit %d after:\n%s", code, h.Get("/run/out/log"))
	}

	h.Start("/run/out/log", words("gresgen usage -- sleep 600")...)
	h.AwaitOutput("exit 0", "pgrep", "-x", "sleep")
	h.Must("pkill", "-KILL", "-f", "gresgen usage")
	h.AwaitOutput("exit 1", "pgrep", "-f", "sleep 600|witness")

	h.Block(sim.PCI(sim.Address(0), "gpu_busy_percent"))
	h.Put(settings, "drian = yes")
	h.Expect(0, words("gresgen usage -- echo ran"), "ran", "unknown")
	boot(t, "cpu-only").Expect(4, []string{"gresgen", "usage", "--", "sh", "-c", "exit 4"}, "without measuring: this machine has no GPU")
}

func TestUsageChangesNothingForTheCommand(t *testing.T) {
	t.Parallel()
	sim.Need(t, "python3")
	h := boot(t, "mi210")
	h.Put(settings, "source = kernel")
	for scene, want := range map[string]string{
		"caught": " 40=7 40=8 40=8 ", "uncaught": "process 34 ended with -34", "command_alone": "18 continued",
		"inherited": "SigIgn:\tfffffff", "shielded": "blocked 1 2 3", "terminal": "status 130",
	} {
		launch := words("/usr/bin/python3", repo+"/tests/testdata/launcher.py", scene)
		plain := h.Expect(0, launch, want).Out
		equal(t, scene+" under usage", h.Expect(0, slices.Concat(launch, words("gresgen usage --"))).Out, plain)
		if scene == "inherited" {
			equal(t, scene+" under exec", boot(t, "cpu-only").Expect(0, slices.Concat(launch, words("gresgen exec --"))).Out, plain)
		}
	}
}

// Slurm signals every process of a step, but of a batch job only the script.
func TestUsagePassesSlurmsSignalsOnOnce(t *testing.T) {
	t.Parallel()
	sim.Need(t, "python3")
	h := bootTiny(t, sim.Fixtures["mi210"]())
	cluster(h)
	command := "gresgen usage -- /usr/bin/python3 " + repo + "/tests/testdata/launcher.py count "
	for _, c := range []struct{ submit, scancel string }{
		{"srun " + command + "same-group", "scancel"}, {"srun " + command + "own-group", "scancel"},
		{"exec " + command + "same-group", "scancel --batch"},
	} {
		job := h.Must("sbatch", "--parsable", "--gpus=1", "--output=/run/%j.out", "--error=/run/%j.err", "--wrap", c.submit)
		output := "/run/" + job + ".out"
		h.AwaitFile(output, "\n")
		pid, want := strings.TrimSpace(h.Get(output)), h.Get(output)
		for _, number := range words("10 34 20 15") {
			h.Must(words(c.scancel+" --signal", number, job)...)
			want += number + "\n"
			h.AwaitFile(output, want)
		}
		h.Must(words("/bin/kill --queue 1 -s 64", h.Must("ps", "-o", "ppid=", pid))...) // It is passed on after all the others.
		h.AwaitFile("/run/"+job+".err", "MEAN USE")
		equal(t, c.submit, h.Get(output), want)
	}
}

func TestUsageAroundManyRanks(t *testing.T) {
	t.Parallel()
	sim.Need(t, "mpiexec.hydra")
	h := bootTiny(t, sim.Fixtures["mi210"]())
	h.Must(words("install -d -m 777 /run/out")...)
	cluster(h)
	const measure = " gresgen usage --output /run/out/json -- "
	for _, command := range []string{
		"srun -n2 --gpus=4" + measure + "gresgen exec --",
		"srun -n2 --gpus=4 gresgen exec --" + measure,
		"salloc -Q -n2 --gpus=4 srun -n1 -c2 --gpus=4 mpiexec.hydra -launcher fork -n 2" + measure + "gresgen exec --",
		"srun -n1 -c2 --gpus=4" + measure + "mpiexec.hydra -launcher fork -n 2 gresgen exec --",
	} {
		h.Remove("/run/out/json")
		r := h.Expect(0, slices.Concat(asNobody, words(command+" "+where)), strings.Split(twoRanks, "; ")...)
		if jobs := parseJobs(t, h.Get("/run/out/json")); strings.Count(r.Err, "MEAN USE") != 1 || len(jobs[0].GPUs) != 4 {
			t.Errorf("%s: want one report on 4 GPUs:\n%s", command, r)
		}
	}
	h.Must("salloc", "-Q", "-n2", "--gpus=4", "sh", "-c", "for i in 0 1; do srun"+measure+"true; done")
	if jobs := parseJobs(t, h.Get("/run/out/json")); len(jobs) != 2 || jobs[0].Step != "1" || jobs[1].Step != "0" {
		t.Errorf("want both steps, the later first: %+v", jobs)
	}
	equal(t, "what is left", h.Must("find", "/dev/shm", "-name", "gresgen*"), "")
}
