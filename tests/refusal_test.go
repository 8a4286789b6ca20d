package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// The prolog finds the first GPU dead, on a node that Slurm has in service.
func TestThePrologTurnsAwayOnlyItsOwnJob(t *testing.T) {
	t.Parallel()
	const ran = "echo ran >>/run/out/ran"
	for _, c := range []struct {
		name, flags, script string
		year                int
		// waiting is all that may be left in the queue.
		waiting string
	}{
		{"an array's last task", "-w c1 --array=0-2 --gpus=4",
			`case $SLURM_ARRAY_TASK_ID in 1) echo '3,9,1,-;` + fatalXid + `' >>/dev/kmsg ;; 2) ` + ran + ` ;; esac`, 0, "1_2"},
		{"a heterogeneous job", "-w c2 -n1 : -w c1 --gpus=4", "srun --het-group=1 sh -c '" + ran + "'", 0, "1+0 1+1"},
		{"an expedited job", "-w c1 --gpus=4 --requeue=expedite", ran, 26, "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "a100")
			lines := []string{"SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1"}
			sim.Need(t, "slurmd")
			if c.year > 0 && h.SlurmFrom(c.year) {
				lines = append(lines, "SlurmctldParameters=enable_expedited_requeue")
			} else if c.year > 0 {
				c.flags = strings.TrimSuffix(c.flags, "=expedite")
			}
			startTwoNodes(t, h, "source = kernel\nrecheck = 0\ndrain = yes\ninterval = 1h", lines...)
			h.Must("gresgen", "accept")
			h.Must("sh", "-c", "mv /run/scripts/epilog /run; ln -s /bin/true /run/scripts/epilog") // It would drain the node first.
			if !strings.Contains(c.script, fatalXid) {
				h.Log(fatalXid)
			}
			h.Must(words("sbatch -o /dev/null "+c.flags, "--wrap", c.script)...)
			h.AwaitState("|gresgen: xid")
			h.Await("[PENDING]", func() string { return fmt.Sprint(slices.Compact(words(h.Must(words("squeue -h -o %T")...)))) })
			equal(t, "the queue", strings.Join(slices.Sorted(slices.Values(words(h.Must(words("squeue -h -r -o %i")...)))), " "), c.waiting)
			lacks(t, h.Must("scontrol", "show", "job"), "Priority=0 ", "held", "HOLD", "SPECIAL_EXIT")
			equal(t, "what ran on the dead GPU", h.Get("/run/out/ran"), "")
		})
	}
}

// Neither the site's script nor the controller helps here, so only the end of that script can stop the job.
func TestNoJobStartsPastASitesPrologAndASilentController(t *testing.T) {
	t.Parallel()
	h := boot(t, "a100")
	installScripts(h)
	h.Put("/run/site", "#!/bin/sh\n/run/scripts/prolog\nexit 0")
	h.Put("/run/slow/scontrol", "#!/bin/sh\nexec sleep 60")
	h.Must("sh", "-c", "chmod 755 /run/site /run/slow/scontrol; ln -s scontrol /run/slow/squeue")
	h.Put(settings, "source = kernel\nrecheck = 0\ndrain = yes")
	cluster(h, "Prolog=/run/site")
	h.Must("gresgen", "accept")
	h.Put("/etc/gresgen/conf.d/slow.conf", "scontrol = /run/slow/scontrol\nslurm_timeout = 1s")
	h.Log(fatalXid)
	h.Must(words("srun --gpus=1 true")...) // Its GPU is well.
	if r := h.Run(words("srun --gpus=4 touch /run/ran")...); r.Code == 0 || h.Run("test", "-e", "/run/ran").Code == 0 {
		t.Errorf("the job has run on the dead GPU: %s", r)
	}
}
