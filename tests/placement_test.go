package tests

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/tests/sim"
)

var waysOfAsking = []string{"--gpus=", "--gres=gpu:", "--gpus-per-node=", "--gpus-per-task="}

// placement runs some jobs side by side, and returns the GPUs of each.
func placement(h *sim.Host, request string, jobs int) []string {
	var got []string
	var waits []func() int
	for job := range jobs {
		log := fmt.Sprint("/run/job", job)
		h.Remove(log)
		waits = append(waits, h.Start(log, "srun", "-Q", "-n1", request, "sh", "-c",
			"echo $SLURM_STEP_GPUS.; until [ -e /run/over ]; do sleep 0.1; done"))
		h.AwaitFile(log, ".\n")
		got = append(got, strings.TrimSuffix(h.Get(log), ".\n"))
	}
	h.Put("/run/over", "")
	for _, wait := range waits {
		wait()
	}
	h.Remove("/run/over")
	h.AwaitState("idle|")
	slices.Sort(got)
	return got
}

func TestEveryWayOfAskingGetsWiredGPUs(t *testing.T) {
	t.Parallel()
	for fixture, c := range map[string]struct{ size, jobs int }{"mi250x": {2, 4}, "mi300x-cpx": {8, 2}, "mi210-three-orders": {4, 2}} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			h := boot(t, fixture)
			h.Put(settings, "source = kernel")
			cluster(h)
			for _, way := range waysOfAsking {
				request := way + strconv.Itoa(c.size)
				for _, job := range placement(h, request, c.jobs) {
					// In these fixtures, each wired group starts at a multiple of its size.
					gpus, _ := ranges.Parse(job)
					if len(gpus) != c.size || gpus[0]/c.size != gpus[c.size-1]/c.size {
						t.Errorf("%s got %s", request, job)
					}
				}
			}
			omitted := strings.Contains(h.Get(fragment), "# Links is left out")
			if omitted != h.SlurmFrom(24) || omitted == strings.Contains(h.Get(fragment), "Links=") {
				t.Errorf("the fragment:\n%s", h.Get(fragment))
			}
			lacks(t, h.Must("gresgen", "check"), "[links")
		})
	}
}

func TestLinksStayWhereTheOrderIsNoHelp(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210-crossed-pairs")
	cluster(h)
	equal(t, "--gpus=2", strings.Join(placement(h, "--gpus=2", 2), " "), "0,2 1,3")
	expectWarnings(t, h, "check")
}

// BenchmarkPlacement gives the README's table for the installed Slurm: of 4 two-GPU jobs, those on a four-link pair.
func BenchmarkPlacement(b *testing.B) {
	for _, setup := range []string{"links=auto", "links=yes", "links=no", "AutoDetect=rsmi"} {
		b.Run(setup, func(b *testing.B) {
			h := boot(b, "mi250x")
			if gresConf := setup; strings.HasPrefix(setup, "links") {
				h.Put(settings, setup)
				cluster(h)
			} else {
				h.Configure(gresConf, mi250xLine)
				h.StartController()
				h.StartSlurmd()
			}
			b.ReportMetric(0, "ns/op")
			for _, way := range waysOfAsking {
				unwired := func(gpus string) bool { return !slices.Contains(words("0,1 2,3 4,5 6,7"), gpus) }
				paired := slices.DeleteFunc(placement(h, way+"2", 4), unwired)
				b.ReportMetric(float64(len(paired)), way+"2")
			}
		})
	}
}

// No two of the releases that Debian has can talk to each other, so a wrapper makes the controller say that it is newer.
func TestUpgradedController(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi250x")
	h.Put(settings, "slurm_release = 23.11")
	cluster(h)
	contains(t, h.Get(fragment), "Links=-1,4,")
	h.Put("/run/scontrol", "#!/bin/sh\nscontrol \"$@\" | sed 's/^SLURM_VERSION.*/SLURM_VERSION = 26.11.1/'")
	h.Must("chmod", "755", "/run/scontrol")
	h.Put(settings, "scontrol = /run/scontrol")
	expectWarnings(t, h, "check", codes.LinksBackwards, codes.SlurmUpgraded)
	expectWarnings(t, h, "doctor", codes.HookMissing, codes.SlurmUpgraded, codes.LinksBackwards)
	h.Must("gresgen", "apply")
	lacks(t, h.Get(fragment), "Links=")
	expectWarnings(t, h, "check")

	h.Stop("TERM", "slurmctld")
	h.Remove(settings)
	h.Must("gresgen", "apply")
	lacks(t, h.Get(fragment), "Links=")
}

func TestTheReleaseIsRecorded(t *testing.T) {
	t.Parallel()
	sim.Need(t, "slurmd")
	h := boot(t, "mi210")
	release := regexp.MustCompile(`\d\d\.\d\d`).FindString(h.Must("slurmd", "-V"))
	contains(t, h.Must(words("gresgen detect --format json")...), `"slurm_release":"`+release+`"`, `"links":[-1,1,1,1]`)
	contains(t, h.Must("gresgen", "snapshot"), `"slurm_release": "`+release+`"`)
}
