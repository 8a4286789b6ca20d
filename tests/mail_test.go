package tests

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// standInForMail writes each mail to a file of its own.
const standInForMail = `#!/bin/sh
{ printf '<%s>\n' "$@"; id -un; cat; } >/run/out/new.$$ && mv /run/out/new.$$ /run/out/mail.$SLURM_JOB_ID.$SLURM_JOB_MAIL_TYPE`

func TestTheReportComesWithSlurmsMail(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	sim.Need(t, "slurmctld")
	h.Put("/etc/gresgen/mailprog", standInForMail)
	h.Must("sh", "-ec", "chmod 755 /etc/gresgen/mailprog; install -d -o slurm /run/cluster/state /run/controller")
	startTwoNodes(t, h, "source = kernel", "SlurmUser=slurm", "SlurmctldPidFile=/run/controller/pid", "MailProg=/run/scripts/mail")
	submit := func(flags string, more ...string) {
		h.Must(slices.Concat(asNobody, words("sbatch --chdir=/ -o /dev/null --mail-type=BEGIN,END --mail-user=ann@example.org "+flags),
			more, []string{"--wrap", "srun sleep 1"})...)
	}
	submit("-N2 --gpus-per-node=2", "--job-name=$(touch /run/out/owned)\nBcc: x")
	submit("")
	submit("--gpus=1 --array=1-5")
	h.AwaitFile("/run/out/mail.1.Ended", "\nslurm\nJob 1 ")
	sim.Match(t, h.Get("/run/out/mail.1.Ended"), "<-s>\n<Slurm Job_id=1 ", "<ann@example.org>", "4 GPUs of 2 nodes", "COMPLETED", "\n  c1 ",
		"\n  c2 ",
		"no GPU fault", "!\nBcc", "!running")
	h.AwaitFile("/run/out/mail.3.Ended", "Array 3 (wrap) of nobody: 5 tasks")
	for _, unchanged := range []string{"1.Began", "2.Ended"} {
		h.AwaitFile("/run/out/mail."+unchanged, "slurm\n")
		if mail := h.Get("/run/out/mail." + unchanged); !strings.HasSuffix(mail, "<ann@example.org>\nslurm\n") {
			t.Errorf("%s has changed:\n%s", unchanged, mail)
		}
	}
	equal(t, "what the job's name has run", h.Run("ls", "/run/out/owned").Out, "")
}

func TestMailIsSentWhateverBecomesOfGresgen(t *testing.T) {
	t.Parallel()
	const likeSmail = "#!/bin/bash\nSEFF='echo efficiency of'\njobid=7\n  $SEFF $jobid | /run/mail \"$@\""
	for _, c := range []struct{ name, gresgen, program, address, want string }{
		{"it works", "echo report", "", "ann", "<ann>\nroot\nreport\n"},
		{"it fails", "echo half; exit 2", "", "ann", "<ann>\nroot\n|!half"},
		{"it hangs", "trap '' TERM; sleep 600", "", "ann", "<ann>\nroot\n"},
		{"smail", "echo report", likeSmail, "ann", "efficiency of 7\n\nreport\n"},
		{"an option for an address", "echo report", "", "-X/run/out/x", "!<"},
		{"a command for an address", "echo report", "", "ann,|id", "!<"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "cpu-only")
			h.Mkdir("/run/out")
			h.Put("/run/bin/gresgen", "#!/bin/sh\n"+c.gresgen)
			h.Put("/run/mail", standInForMail)
			h.Put("/etc/gresgen/mailprog", cmp.Or(c.program, standInForMail))
			h.Must(words("chmod 755 /run/bin/gresgen /run/mail /etc/gresgen/mailprog")...)
			h.Run(words("PATH=/run/bin SLURM_JOB_ID=7 SLURM_JOB_MAIL_TYPE=Ended "+repo+"/packaging/slurm/mail -s subject", c.address)...)
			sim.Match(t, h.Get("/run/out/mail.7.Ended"), strings.Split(c.want, "|")...)
		})
	}
}
