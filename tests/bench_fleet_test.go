package tests

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func fleetName(i int) string { return fmt.Sprintf("g%05d", i) }

// putAnswers writes what pdsh gets from some nodes. With distinct set, no two have the same VBIOS or device files.
func putAnswers(b *testing.B, h *sim.Host, path string, count int, distinct bool) {
	record := h.Must(words("gresgen detect --format json")...)
	f, err := os.Create(h.Root + path)
	if err != nil {
		b.Fatal(err)
	}
	w := bufio.NewWriter(f)
	for i := range count {
		name := fleetName(i * 7919 % count) // out of order, as answers come
		changes := []string{`"c1"`, `"` + name + `"`, `"unique_id":"`, `"unique_id":"` + name, ":515625", fmt.Sprint(":", 515625-i%40),
			":514601", fmt.Sprint(":", 514601-i%40)}
		if distinct {
			changes = append(changes, `"runtime_index"`, `"vbios":"`+name+`","runtime_index"`, "renderD135", fmt.Sprint("renderD", 135+i))
		}
		fmt.Fprintln(w, name+": "+strings.NewReplacer(changes...).Replace(record))
	}
	if w.Flush() != nil || f.Close() != nil {
		b.Fatal("cannot write the input")
	}
}

// putSite writes files with mistakes, and with lines of its own for each node, which is the most work.
// Every tenth node withholds a GPU, so that the patch is drafted twice.
func putSite(h *sim.Host, dir string, count int) {
	var nodes, gpus strings.Builder
	for i := range count {
		fmt.Fprintf(&nodes, "NodeName=%s NodeAddr=10.0.%d.%d Sockets=2 CoresPerSocket=64 RealMemory=%d Gres=gpu:MI250:8\n", fleetName(i),
			i/250, i%250, 510000+i%2*10000)
		last := 135
		if i%10 == 0 {
			last--
		}
		fmt.Fprintf(&gpus, "NodeName=%s Name=gpu Type=MI250 File=/dev/dri/renderD[128-131] Cores=64-127\n", fleetName(i))
		fmt.Fprintf(&gpus, "NodeName=%s Name=gpu Type=MI250 File=/dev/dri/renderD[132-%d] Cores=0-63\n", fleetName(i), last)
	}
	h.Put(dir+"/slurm.conf", "GresTypes=gpu\n"+nodes.String())
	h.Put(dir+"/gres.conf", gpus.String())
}

// fleetCommands returns merge, check and patch for the site in a folder. The shell script takes check's verdict for success.
func fleetCommands(h *sim.Host, dir string) (merge, check, patch string) {
	h.Put(dir+"/check", "gresgen check --from "+dir+"/answers --slurm-conf "+dir+"/slurm.conf; test $? = 1")
	return "gresgen merge " + dir + "/answers", "sh " + dir + "/check",
		"gresgen merge --format patch --slurm-conf " + dir + "/slurm.conf " + dir + "/answers"
}

func BenchmarkFleet(b *testing.B) {
	h := boot(b, "mi250x")
	for _, count := range []int{1000, 10000} {
		putSite(h, fmt.Sprint("/run/", count), count)
		putAnswers(b, h, fmt.Sprint("/run/", count, "/answers"), count, false)
	}
	smallMerge, smallCheck, smallPatch := fleetCommands(h, "/run/1000")
	merge, check, patch := fleetCommands(h, "/run/10000")
	h.Expect(0, words(merge), "g[00000-09999]")
	h.Expect(0, words(check), "g[00000-09999]", "[cores-wrong-socket]")
	h.Expect(0, words(patch), "+NodeName=g09999 ", "+Include ")
	b.ReportMetric(0, "ns/op")
	for _, c := range []struct {
		name, small, large string
		milliseconds       float64
	}{{"merge", smallMerge, merge, 2000}, {"check", smallCheck, check, 5000}, {"patch", smallPatch, patch, 5000}} {
		t := medians(b, h, 7, c.small, c.large)[1]
		report(b, t.Milliseconds, c.milliseconds, c.name+"-ms")
		report(b, t.PeakMiB, 200, c.name+"-MiB")
		report(b, t.Ratio, 12, c.name+"-cost-of-10x")
	}
}

func BenchmarkDistinctNodes(b *testing.B) {
	h := boot(b, "mi250x")
	site := func(count int) (merge, check, patch string) {
		dir := fmt.Sprint("/run/", count)
		h.Put(dir+"/slurm.conf", fmt.Sprintf("GresTypes=gpu\nNodeName=g[00000-%05d],g[%05d-%05d] Sockets=2 CoresPerSocket=64 "+
			"RealMemory=520000 Gres=gpu:MI250:8", count/2-1, count/2, count-1))
		h.Put(dir+"/gres.conf", "Name=gpu Type=MI250 File=/dev/dri/renderD[128-135]")
		putAnswers(b, h, dir+"/answers", count, true)
		return fleetCommands(h, dir)
	}
	_, _, smallPatch := site(1000)
	_, _, middlePatch := site(10_000)
	merge, check, patch := site(100_000)
	h.Expect(0, words(smallPatch), "+Include ", "g00999: jobs get ")
	b.ReportMetric(0, "ns/op")
	report(b, medians(b, h, 5, smallPatch, middlePatch)[1].Ratio, 12, "patch-cost-of-10x-from-1000")
	report(b, medians(b, h, 3, middlePatch, patch)[1].Ratio, 12, "patch-cost-of-10x-from-10000")
	for i, t := range medians(b, h, 1, merge, merge+" --format gres", check, patch) {
		name := []string{"merge", "gres", "check", "patch"}[i]
		b.ReportMetric(t.Milliseconds/1000, name+"-s")
		report(b, t.PeakMiB, 1024, name+"-MiB")
	}
}
