package tests

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/tests/sim"
)

// sampling starts a daemon that samples 100 times a second, with a job for each of some lists of GPUs. It returns its folder in /proc.
func sampling(b *testing.B, fixture, moreSettings string, jobs ...string) (h *sim.Host, proc string) {
	h = boot(b, fixture)
	for i := range 8 {
		h.PutCounters(sim.Address(i), 6, sim.Counters{Energy: firstCount, Busy: 7, MemoryBusy: 7, Ticks: 7})
	}
	h.Put(settings, noController+"usage_interval = 10ms\ntextfile = "+metricsFile+"\n"+moreSettings)
	h.Must("gresgen", "apply")
	for i, gpus := range jobs {
		h.Must(words(fmt.Sprintf("SLURM_JOB_ID=%d SLURM_JOB_UID=%d SLURM_JOB_GPUS=%s gresgen prolog", i+1, 1000+i, gpus))...)
		h.Put(fmt.Sprintf("/sys/class/kfd/kfd/proc/%d/vram_%d", 1000+i, 7002+i), "1000000")
	}
	startDaemon(h)
	h.AwaitOutput("25%", "gresgen", "usage", fmt.Sprint(len(jobs)))
	return h, "/proc/" + h.Must("pgrep", "-xf", "gresgen daemon")
}

// renames counts the files that are renamed into a folder during some time.
func renames(b *testing.B, dir string, during time.Duration) float64 {
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK)
	if err == nil {
		defer unix.Close(watch)
		_, err = unix.InotifyAddWatch(watch, dir, unix.IN_MOVED_TO|unix.IN_MOVED_FROM) // Equal events in a row would be folded.
	}
	if err != nil {
		b.Fatal(err)
	}
	time.Sleep(during)
	events := make([]byte, 1<<20)
	length, _ := unix.Read(watch, events)
	return float64(bytes.Count(events[:max(length, 0)], []byte("\x00ledger.json\x00")))
}

func BenchmarkUsageSample(b *testing.B) {
	const millisecondsPerTick = 10
	h, proc := sampling(b, "mi300x", "interval = 1h", "0-7")
	ticks := func() float64 {
		stat := h.Get(proc + "/stat")
		return find(b, `\) (?:\S+ ){11}(\d+)`, stat) + find(b, `\) (?:\S+ ){12}(\d+)`, stat)
	}
	before := ticks()
	samples := renames(b, h.Root+"/run/gresgen/usage", 20*time.Second) // Each sample writes the ledger.
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(samples, "samples")
	report(b, (ticks()-before)*millisecondsPerTick/samples, 2, "CPU-ms/sample")
}

func BenchmarkDaemonWith63Jobs(b *testing.B) {
	var jobs []string
	for i := range 63 {
		jobs = append(jobs, fmt.Sprint(i))
	}
	h, proc := sampling(b, "mi300x-cpx", "interval = 30ms", jobs...)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(renames(b, h.Root+"/run/gresgen/usage", 40*time.Second), "samples")
	report(b, find(b, `VmHWM:\s*(\d+)`, h.Get(proc+"/status"))/1024, 30, "peak-MiB")
}
