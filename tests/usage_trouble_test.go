package tests

import (
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestRecordsOutliveTheDaemonTheEpilogAndTheBoot(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	count(h, 0)
	r := startRecording(t, h, "source = kernel")
	const gpu = "\nc1 renderD128 "

	id := r.submit("--gpus=1")
	r.await(id, "busy=0.25")
	h.Stop("KILL", "gresgen")
	count(h, 100)
	h.Must("sleep", "3")
	startDaemon(h)
	r.end(id)
	r.expect(id, "1 finished"+gpu+"busy=0.25 peak=11534336 joules=100 []")
	if g := r.jobs(id)[0].GPUs[0]; !g.Has(usage.PartOfUse) || g.MeasuredSeconds > g.Seconds-2 {
		t.Errorf("the time without the daemon counts as measured: %+v", g)
	}

	restore := h.Hide("/run/scripts/epilog")
	h.Must("ln", "-s", "/bin/true", "/run/scripts/epilog")
	id = r.submit("--gpus=1")
	r.await(id, "busy=0.25")
	h.Put("/run/out/end."+id, "")
	r.await(id, "2 incomplete"+gpu+"busy=0.25")
	h.Expect(0, words("gresgen usage 2"), "epilog did not run")
	restore()

	h.Stop("TERM", "gresgen")
	id = r.submit("--gpus=1")
	count(h, 150)
	r.end(id)
	r.expect(id, "3 finished"+gpu+"busy=null peak=null joules=50 [no-sample]")

	id = r.submit("--gpus=1")
	r.await(id, "4 running")
	newBoot(h, "/run/boot")
	startDaemon(h)
	r.await(id, "4 incomplete")
	h.Expect(0, words("gresgen usage 4"), "reboot")
}

func TestARequeuedJobHasARecordForEachRun(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	r := startRecording(t, h, "source = kernel", "AuthInfo=cred_expire=5") // A requeued job waits for so long.
	id := r.submit("--gpus=1 --requeue")
	h.Must("scontrol", "requeue", id)
	r.await(id, "1 finished")
	r.await(id, "1 running\nc1 renderD128 busy=0.25")
	r.end(id)
	r.Await("COMPLETED REQUEUED .", func() (results string) {
		for _, run := range r.jobs(id) {
			results += run.Result + " "
		}
		return results + "."
	})
}

func TestATroubledFolderCostsNoJob(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, spoil, mend, warning string }{
		{"full", "mount -t tmpfs -o size=4k,mode=755 none /run/shared; head -c 4096 /dev/zero >/run/shared/fill",
			"mount -o remount,size=1m /run/shared", "no space left"},
		{"read-only", "mount -t tmpfs -o ro,mode=755 none /run/shared", "mount -o remount,rw /run/shared", "read-only"},
		{"a user's", "chown nobody /run/shared", "chown root /run/shared", "belongs to user 65534"},
		{"squashes root", "mkdir /run/export; bindfs -o allow_other --force-user=nobody /run/export /run/shared",
			"umount -l /run/shared", "make the folder"},
		{"hangs", "mkdir /run/export; bindfs -o allow_other,attr_timeout=0,entry_timeout=0 /run/export /run/shared; pkill -STOP bindfs",
			"pkill -CONT bindfs", "does not answer"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "mi210")
			if strings.Contains(c.spoil, "bindfs") {
				sim.Need(t, "bindfs")
				h.Must(words("mknod /dev/fuse c 10 229")...)
			}
			h.Must("sh", "-ec", "mkdir /run/shared; "+c.spoil)
			r := startRecording(t, h, "source = kernel\ninterval = 100ms")
			h.Put("/run/out/end.1", "")
			r.submit("--gpus=1 --wait")
			h.AwaitState("idle|")
			h.AwaitFile(daemonLog, c.warning)
			awaitPasses(h, 2)
			h.Must("sh", "-ec", c.mend)
			h.AwaitOutput(",finished,", words("gresgen usage --format csv 1")...)
			h.AwaitFile(daemonLog, "no longer: ")
		})
	}
}

func TestRecordsArePrivateWithoutACLs(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Must("sh", "-ec", "mkdir /run/shared; mount -t ramfs none /run/shared")
	r := startRecording(t, h, "source = kernel")
	r.end(r.submit("--gpus=1"))
	r.end(r.submit("--gpus=1"))
	equal(t, "what another user can read", r.readByAStranger(), "")
}

// The answer to the prolog's question comes between the job's end and gresgen's epilog.
func TestALateAnswerCostsAJobNoEnergy(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	count(h, 0)
	r := prepareRecording(t, h, "source = kernel\nslurm_timeout = 50s\nscontrol = /run/slow/scontrol")
	h.Put("/run/slow/squeue", "#!/bin/sh\nuntil [ -e /run/ended ]; do sleep 0.1; done\nexec squeue \"$@\"")
	h.Put("/run/slow/epilog", "#!/bin/sh\n: >/run/ended\n"+
		"until /bin/grep -q slurm_end /run/gresgen/registry/jobs.json; do /bin/sleep 0.1; done\nexec /run/scripts/epilog")
	h.Must("sh", "-c", "chmod 755 /run/slow/*; ln -s $(command -v scontrol) /run/slow")
	cluster(h, prologLine, "Epilog=/run/slow/epilog", "DefMemPerCPU=1")
	id := r.submit("--gpus=1")
	count(h, 50)
	r.end(id)
	r.expect(id, "1 finished\nc1 renderD128 busy=null peak=null joules=50 [no-sample]")
}
