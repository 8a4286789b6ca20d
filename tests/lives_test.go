package tests

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/ranges"
)

// life is a job, and what happens to it once it runs.
type life struct {
	flags, name string
	events      []string
	pauses      []time.Duration
}

func randomLife(random *rand.Rand) life {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	l := life{
		flags: pick("--gpus=1", "--gpus=3", "--array=0-2 --gpus=1", "--gres=shard:1", "-N2 --gpus-per-node=2",
			"-w c1 --gpus=1 : -w c2 --gpus=2"),
		name: pick("train", "x\n   Account=theirs\n   JobState=COMPLETED", "a|b c=d", "%j é\t", "JobId=1 Nodes=c1 GRES=gpu(IDX:0-3)"),
	}
	for range random.IntN(3) {
		l.events = append(l.events, pick("scontrol requeue $0", "scontrol suspend $0; sleep 3; scontrol resume $0", "scancel $0",
			"pkill -KILL -f '^gresgen daemon'; sleep 1; setsid -f gresgen daemon >/dev/null 2>&1"))
		l.pauses = append(l.pauses, time.Duration(random.IntN(2500))*time.Millisecond)
	}
	return l
}

func (l life) play(r recording) {
	id := r.Must(slices.Concat(asNobody, words("sbatch --parsable --chdir=/ -o /dev/null --account=mine", "--job-name="+l.name),
		words(l.flags, "--wrap", "sleep 4"))...)
	for i, event := range l.events {
		for slices.Equal(slices.Compact(words(r.Run("squeue", "-h", "-o", "%T", "-j", id).Out)), []string{"PENDING"}) {
			time.Sleep(200 * time.Millisecond)
		}
		time.Sleep(l.pauses[i])
		r.Run("sh", "-c", event, id) // The job may have ended.
	}
}

// slurmsRun is one run of a job, as Slurm's own programs have told of it.
type slurmsRun struct {
	gpus    []string
	seconds float64
}

// runsBySlurm returns each job's runs, the first first.
func runsBySlurm(r recording) map[string][]slurmsRun {
	given := map[string][]string{} // By job and node, the GPUs of each run there.
	for line := range strings.Lines(r.Get("/run/out/epilogs")) {
		fields := words(line)
		given[fields[0]+fields[1]] = append(given[fields[0]+fields[1]], fields[2])
	}
	const layout = "2006-01-02T15:04:05"
	seen := map[string]bool{}
	runs := map[string][]slurmsRun{}
	logged := regexp.MustCompile(`(?ms)^JobId=(\d+) UserId=.*? StartTime=(\S+) EndTime=(\S+) NodeList=(\S*)`)
	for _, m := range logged.FindAllStringSubmatch(r.Get("/run/out/ends"), -1) {
		if seen[m[1]+m[2]] { // Slurm logs a run again if it is requeued after its end.
			continue
		}
		seen[m[1]+m[2]] = true
		start, _ := time.Parse(layout, m[2])
		end, _ := time.Parse(layout, m[3])
		id, run := m[1], slurmsRun{seconds: end.Sub(start).Seconds()}
		for _, node := range words(strings.Replace(m[4], "c[1-2]", "c1 c2", 1)) {
			if len(given[id+node]) == 0 { // Slurm also logs a job that is cancelled while it waits.
				continue
			}
			indexes, _ := ranges.Parse(given[id+node][0])
			given[id+node] = given[id+node][1:]
			for _, i := range indexes {
				run.gpus = append(run.gpus, fmt.Sprint(node, ":renderD", 128+i))
			}
		}
		if run.gpus != nil {
			runs[id] = append(runs[id], run)
		}
	}
	return runs
}

// Each seed plays four jobs at once on two nodes. LIVES=0-99 plays more.
func TestEachRunOfAJobHasOneRecord(t *testing.T) {
	t.Parallel()
	for _, seed := range seeds(t, "LIVES", "0-2") {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi210")
			h.Put("/etc/gresgen/conf.d/samples.conf", "usage_interval = 1s")
			r := startTwoNodes(t, h, "source = kernel\nshards = 2", "JobCompType=jobcomp/filetxt", "JobCompLoc=/run/out/ends",
				"AuthInfo=cred_expire=5", "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1,requeue_delay=1")
			h.Replace("/run/scripts/epilog", "export PATH\n",
				"export PATH\necho $SLURM_JOB_ID $SLURMD_NODENAME $SLURM_JOB_GPUS >>/run/out/epilogs\n")
			h.Must("chmod", "755", "/run/scripts/epilog")
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var playing sync.WaitGroup
			for range 4 {
				l := randomLife(random)
				t.Logf("%q %q %q %v", l.flags, l.name, l.events, l.pauses)
				playing.Go(func() { l.play(r) })
			}
			playing.Wait()
			t.Cleanup(func() {
				t.Log(h.Get("/run/out/epilogs"), h.Get("/run/out/ends"), h.Run(words("gresgen usage --since 1d --format csv")...))
			})
			h.Await("empty", func() string {
				h.Must(words("scontrol update partition=all state=up")...) // Backfill, which starts heterogeneous jobs, waits for a change.
				return cmp.Or(h.Must("squeue", "-h"), "empty")
			})
			h.Await("agree", func() string { return cmp.Or(disagreement(runsBySlurm(r), r.jobs("--since 1d")), "agree") })
		})
	}
}

func disagreement(runs map[string][]slurmsRun, records []usage.Job) string {
	const tolerance = 2 + 1 // Two samples, and Slurm counts whole seconds.
	if len(runs) == 0 {
		return "Slurm has run nothing"
	}
	for _, j := range slices.Backward(records) {
		if len(runs[j.ID]) == 0 {
			return fmt.Sprintf("one record too many: %+v", j)
		}
		want := runs[j.ID][0]
		runs[j.ID] = runs[j.ID][1:]
		var gpus []string
		for _, g := range j.GPUs {
			gpus = append(gpus, g.Node+":"+g.Device)
		}
		length := j.End.Sub(j.Start).Seconds()
		if !slices.Equal(gpus, want.gpus) || math.Abs(length-want.seconds) > tolerance || j.State != usage.Finished ||
			j.Account != "mine" && !strings.HasSuffix(j.Alias, "+1") {
			return fmt.Sprintf("Slurm has %v, and the record %g s on %s: %+v", want, length, gpus, j)
		}
	}
	for id, left := range runs {
		if len(left) > 0 {
			return fmt.Sprint("no record of job ", id, left)
		}
	}
	return ""
}
