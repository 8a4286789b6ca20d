package tests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

// installWithScripts installs gresgen below a prefix, and some scripts of the site's own in /run/site. It returns the program.
func installWithScripts(h *sim.Host, prefix string) string {
	ours := prefix + "/libexec/gresgen/"
	h.Must("install", "-D", "-t", prefix+"/bin", binDir+"/gresgen")
	h.Must("install", "-D", "-t", ours, repo+"/packaging/slurm/prolog", repo+"/packaging/slurm/epilog")
	const script = "#!/bin/sh\necho $0 >>/run/site.log\n"
	for _, name := range []string{"prolog", "epilog"} {
		for _, suffix := range []string{"", ".d/a.sh", ".d/b.sh"} {
			h.Put("/run/site/"+name+suffix, script)
		}
		h.Put("/run/site/"+name+"-calls-gresgen", script+ours+name)
	}
	h.Must("chmod", "-R", "+x", "/run/site")
	return prefix + "/bin/gresgen"
}

// scriptsOfAJob runs a job with a GPU. It returns the site's scripts that ran, and whether gresgen's have opened and closed a record.
func scriptsOfAJob(h *sim.Host) (own string, recorded bool) {
	h.Must("sh", "-c", "rm -rf /run/site.log /run/gresgen/jobs* /run/gresgen/usage /var/lib/gresgen/usage")
	usage := []string{"sh", "-c", "gresgen usage --format csv 1 || true"}
	during := h.Must(words("srun --nodes=1 --nodelist=c1 --gpus=1", usage...)...)
	h.AwaitState("idle|")
	return h.Get("/run/site.log"), strings.Contains(during, "running") && strings.Contains(h.Must(usage...), "finished")
}

var scriptRemedy = regexp.MustCompile("left as it is: [PE].*log=(\\S+), because.* (add the line|run) `(.*?)`")

// callOurScripts follows the patch's advice for a Slurm that runs only one script, to the letter.
func callOurScripts(h *sim.Host, stderr string) {
	for _, m := range scriptRemedy.FindAllStringSubmatch(stderr, -1) {
		if script, action, text := m[1], m[2], m[3]; action == "run" {
			h.Must("sh", "-c", text)
		} else {
			h.Must("sh", "-c", `echo "$0" >>"$1"`, text, script)
		}
	}
}

func TestPatchAddsTheScripts(t *testing.T) {
	t.Parallel()
	s := workingSite{fixture: "mi210", answering: []string{"c1"}, prefix: "/usr/local", requests: []string{"--gpus=4", "--ntasks=1"},
		gresConf:  "Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]\n",
		slurmConf: "Prolog=/run/site/prolog\nPrologFlags=Serial\nNodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:mi210:4"}
	contains(t, s.takePatch(t).String(), "+Epilog=/usr/local/libexec/gresgen/epilog\n", "+PrologFlags=Serial,Alloc\n", "without GPUs too")
}

// As after `go install`.
func TestPatchRefusesMissingScripts(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	h.Configure("", mi210Line)
	h.Must("rm", "-rf", "/usr/libexec/gresgen", "/usr/local/libexec/gresgen")
	r := h.Expect(2, words("gresgen merge --format patch --scripts --slurm-conf "+sim.SlurmDir+"/slurm.conf"), "found no prolog and epilog")
	equal(t, "the patch", r.Out, "")
}
