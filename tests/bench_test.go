package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gresgen/gresgen/tests/sim"
)

const stopwatchVariable = "GRESGEN_TEST_STOPWATCH"

type timing struct {
	Milliseconds float64
	Ratio        float64 // to the first command of the same round
	PeakMiB      float64
}

// stopwatch runs on the node, so that entering it is not timed. It takes the commands
// in turn, for a number of rounds, so that a change in the machine's load hits all alike.
func stopwatch(args []string) {
	rounds, _ := strconv.Atoi(args[0])
	times, results := make([][]float64, len(args)-1), make([]timing, len(args)-1)
	for range rounds {
		for i, line := range args[1:] {
			cmd := exec.Command(words(line)[0], words(line)[1:]...)
			start := time.Now()
			if err := cmd.Run(); err != nil {
				panic(fmt.Sprint(line, ": ", err))
			}
			times[i] = append(times[i], time.Since(start).Seconds()*1000)
			results[i].PeakMiB = max(results[i].PeakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
		}
	}
	for i := range results {
		var ratios []float64
		for round, took := range times[i] {
			ratios = append(ratios, took/times[0][round])
		}
		results[i].Milliseconds, results[i].Ratio = median(times[i]), median(ratios)
	}
	_ = json.NewEncoder(os.Stdout).Encode(results)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// medians times some commands on a node.
func medians(b *testing.B, h *sim.Host, rounds int, commands ...string) []timing {
	self, _ := os.Executable()
	args := append([]string{stopwatchVariable + "=1", self, strconv.Itoa(rounds)}, commands...)
	out, err := h.Command(b.Context(), args...).CombinedOutput()
	var results []timing
	if err != nil || json.Unmarshal(out, &results) != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return results
}

// find returns the number that a pattern's group matches.
func find(b *testing.B, pattern, text string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("no %s in %s", pattern, text)
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	return n
}

// report prints a figure, and fails if it is above its target.
func report(b *testing.B, value, target float64, unit string) {
	b.ReportMetric(value, unit)
	if value > target {
		b.Errorf("%.3g %s is above the target of %g", value, unit, target)
	}
}

// ownPeakMiB is the peak memory of a command without its children. It is read while a full pipe blocks the command's last write.
func ownPeakMiB(b *testing.B, h *sim.Host, command string) float64 {
	status := h.Must("sh", "-c",
		"(head -c 65536 /dev/zero; exec "+command+" 2>/dev/null) | (sleep 4; cat /proc/$(pgrep -ox gresgen)/status; cat >/dev/null)")
	return find(b, `VmHWM:\s*(\d+)`, status) / 1024
}

// opened counts the successful opens under /sys and /proc/driver, children's included.
func opened(h *sim.Host, command string) float64 {
	h.Put(settings, "timeout = 1m\nlibrary_timeout = 1m") // strace is slow.
	defer h.Remove(settings)
	h.Must(words("strace -f -z -y --seccomp-bpf -e trace=open,openat -o /run/trace " + command)...)
	return float64(len(regexp.MustCompile(`(?m)= \d+</(sys|proc/driver)/`).FindAllString(h.Get("/run/trace"), -1)))
}

func BenchmarkAgainstAutoDetect(b *testing.B) {
	for _, fixture := range []string{"mi250x", "mi300x-cpx"} {
		b.Run(fixture, func(b *testing.B) {
			h := boot(b, fixture)
			h.Env = append(h.Env, "LD_LIBRARY_PATH="+strings.TrimSuffix(rsmiLib(b, "7.0.2"), "/librocm_smi64.so"))
			h.Configure("AutoDetect=rsmi",
				regexp.MustCompile(`gpu:\w+:`).ReplaceAllString(h.Must(words("gresgen detect --format node")...), "gpu:"))
			h.Expect(0, words("slurmd -G"), "GPU system device(s) detected")
			h.Expect(0, words("gresgen detect"), "rocm-smi-7.0.2", "(ok)")
			commands := []string{"slurmd -G", "gresgen detect --source kernel", "gresgen detect"}
			t := medians(b, h, map[string]int{"mi250x": 101, "mi300x-cpx": 41}[fixture], commands...)
			b.ReportMetric(0, "ns/op")
			for i, name := range []string{"slurmd", "kernel", "default"} {
				b.ReportMetric(t[i].Milliseconds, name+"-ms")
				b.ReportMetric(opened(h, commands[i]), name+"-opens")
			}
			report(b, t[1].Ratio, 0.25, "kernel/slurmd")
			report(b, t[2].Ratio, 1, "default/slurmd")
			report(b, ownPeakMiB(b, h, commands[2]), 15, "default-MiB")
		})
	}
}

// The real daemon makes 30,000 passes, while it is scraped.
func BenchmarkDaemon(b *testing.B) {
	const passes, warm, ticksPerSecond = 30_000, 5_000, 100
	h := boot(b, "mi300x-cpx")
	cluster(h) // A daemon that may drain asks about its node at each pass, until it has had one answer.
	h.Must("gresgen", "accept")
	h.Start(daemonLog, words("gresgen daemon --drain --interval 1ms --listen 127.0.0.1:9842")...)
	h.AwaitFile(daemonLog, "63 of 63")
	proc := "/proc/" + h.Must("pgrep", "-x", "gresgen")
	var resident, descriptors []float64
	done := 0.0
	for done < passes {
		time.Sleep(2 * time.Second)
		done = find(b, `(?m)^gresgen_passes_total (\S+)`, h.Must(words("curl -sS --noproxy * http://127.0.0.1:9842/metrics")...))
		if done > warm {
			open, _ := os.ReadDir(h.Root + proc + "/fd")
			resident = append(resident, find(b, `VmRSS:\s*(\d+)`, h.Get(proc+"/status"))/1024)
			descriptors = append(descriptors, float64(len(open)))
		}
	}
	growth := func(samples []float64) float64 { // from the median of the first quarter to that of the last
		quarter := len(samples) / 4
		return median(samples[3*quarter:]) - median(samples[:quarter])
	}
	stat := h.Get(proc + "/stat")
	ticks := find(b, `\) (?:\S+ ){11}(\d+)`, stat) + find(b, `\) (?:\S+ ){12}(\d+)`, stat)
	b.ReportMetric(0, "ns/op")
	report(b, ticks/ticksPerSecond*1000/done, 10, "CPU-ms/pass")
	report(b, find(b, `VmHWM:\s*(\d+)`, h.Get(proc+"/status"))/1024, 25, "peak-MiB")
	report(b, growth(resident), 1, "MiB-growth")
	report(b, growth(descriptors), 1, "descriptor-growth")
}

func BenchmarkLogStorm(b *testing.B) {
	const records = 100_000
	h := boot(b, "mi300x-cpx")
	h.Put(settings, "interval = 10ms\ntextfile = "+metricsFile)
	startDaemon(h)
	for i := range records {
		h.Log(fmt.Sprintf("amdgpu %s: amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:0 vmid:%d)", sim.Address(0), i))
	}
	h.AwaitFile(metricsFile, fmt.Sprintf(`code="page-fault",pci="%s"} %d`, sim.Address(0), records))
	b.ReportMetric(0, "ns/op")
	report(b, find(b, `VmHWM:\s*(\d+)`, h.Get("/proc/"+h.Must("pgrep", "-x", "gresgen")+"/status"))/1024, 25, "peak-MiB")
}
