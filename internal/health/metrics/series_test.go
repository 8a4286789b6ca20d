package metrics

import (
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// samples returns the sorted lines of the metrics whose names start with a prefix, without "gresgen_".
func samples(e *Exporter, prefix string) (lines []string) {
	for line := range strings.SplitSeq(string(e.exposition()), "\n") {
		if strings.HasPrefix(line, "gresgen_"+prefix) {
			lines = append(lines, strings.TrimPrefix(line, "gresgen_"))
		}
	}
	return lines
}

func TestSeries(t *testing.T) {
	node := &gres.Node{GPUs: []gres.GPU{
		{PCI: "a", Files: []string{"/dev/dri/renderD128"}, MemoryMiB: 1},
		{PCI: "b", Files: []string{"/dev/dri/renderD129"}},
		{PCI: "b", Files: []string{"/dev/dri/renderD130"}},
	}}
	running := func(jobs ...jobs.Job) health.Report { return health.Report{Jobs: jobs} }
	on := func(id string, files ...string) jobs.Job {
		job := jobs.Job{ID: id, Phase: jobs.Running}
		for _, file := range files {
			job.GPUs = append(job.GPUs, gres.GPU{Files: []string{file}})
		}
		return job
	}
	of := func(id, user, account string) jobs.Job {
		return jobs.Job{ID: id, User: user, Phase: jobs.Running, Facts: jobs.Facts{Account: account}}
	}
	vitals := func(v ...detect.Vitals) health.Report { return health.Report{Readings: detect.Readings{GPUs: v}} }
	finding := func(s gres.Severity) health.Report { return health.Report{Findings: []gres.Finding{{Severity: s}}} }
	zero := 0.0
	for name, c := range map[string]struct {
		report health.Report
		prefix string
		want   []string
	}{
		"jobs that share a GPU": {running(on("7", "renderD128"), on("8", "renderD128")), "gpu_job_info", []string{
			`gpu_job_info{index="0",job_id="7",pci="a"} 1`, `gpu_job_info{index="0",job_id="8",pci="a"} 1`}},
		"partitions at one address": {running(on("7", "renderD129", "renderD130"), on("8", "renderD130")), "gpu_job_info", []string{
			`gpu_job_info{index="1",job_id="7",pci="b"} 1`, `gpu_job_info{index="2",job_id="7",pci="b"} 1`,
			`gpu_job_info{index="2",job_id="8",pci="b"} 1`}},
		"a job whose GPU is gone": {running(on("7", "renderD131")), "gpu_job_info", nil},
		"a job's user and account": {running(of("7", "ann", "lab"), of("8", "bob", "")), "job_info",
			[]string{`job_info{account="",job_id="8",user="bob"} 1`, `job_info{account="lab",job_id="7",user="ann"} 1`}},
		"a note without a user": {running(on("7", "renderD128")), "job_info", nil},
		"hostile label text": {running(of("7", "\xff\\", "\"} 1\ngresgen_job_info\r2\x1b")), "job_info",
			[]string{`job_info{account="\"} 1 gresgen_job_info 2?",job_id="7",user="?\\"} 1`}},
		"a use of 0 and an unknown one": {vitals(detect.Vitals{PCI: "a", Sensors: sysfs.Sensors{Busy: &zero}}, detect.Vitals{PCI: "b"}),
			"gpu_utilization", []string{`gpu_utilization_ratio{pci="a"} 0`}},
		"unknown power":       {vitals(detect.Vitals{PCI: "a"}), "gpu_power", nil},
		"unknown temperature": {vitals(detect.Vitals{PCI: "a"}), "gpu_temperature", nil},
		"unknown memory": {vitals(detect.Vitals{PCI: "a"}), "gpu_memory",
			[]string{`gpu_memory_bytes{index="0",pci="a"} 1.048576e+06`}},
		"findings that differ only in their message": {health.Report{Findings: []gres.Finding{
			{Severity: gres.Error, Code: "x", Message: "one"}, {Severity: gres.Error, Code: "x", Message: "two"},
			{Severity: gres.Info, Code: "y"}}}, "finding", []string{`finding{cause="x",pci="",severity="error"} 1`}},
		"only an error makes a GPU unhealthy": {health.Report{Watched: []string{"a", "b", "gone"}, Findings: []gres.Finding{
			{Severity: gres.Warning, Device: "a"}, {Severity: gres.Error, Device: "gone"}}}, "gpu_healthy",
			[]string{`gpu_healthy{pci="a"} 1`, `gpu_healthy{pci="b"} 1`, `gpu_healthy{pci="gone"} 0`}},
		"a node with a warning":               {finding(gres.Warning), "node_", []string{"node_healthy 1"}},
		"a node with a fault":                 {finding(gres.Error), "node_", []string{"node_healthy 0"}},
		"an unread node is not healthy":       {health.Report{Blind: true}, "node_", nil},
		"an unread node has no count of GPUs": {health.Report{Blind: true, Expected: 3}, "gpu", []string{"gpus_expected 3"}},
		"a port that is down has no rate": {health.Report{Readings: detect.Readings{Cards: []detect.Card{{Ports: []gres.Port{
			{NIC: "n", PCI: "c", Number: 1, Up: true, Mbps: 8}, {NIC: "n", PCI: "c", Number: 2, Mbps: 8}}}}}}, "port_", []string{
			`port_speed_bytes{nic="n",pci="c",port="1"} 1e+06`,
			`port_up{nic="n",pci="c",port="1"} 1`, `port_up{nic="n",pci="c",port="2"} 0`}},
		"events of one name": {health.Report{Events: []kmsg.Tally{
			{Event: kmsg.Event{Device: "a", Name: "xid-154", Action: 1}, Count: 2},
			{Event: kmsg.Event{Device: "a", Name: "xid-154"}, Count: 3}}},
			"kernel_events", []string{`kernel_events_total{code="xid-154",pci="a"} 5`}},
	} {
		e := New()
		c.report.Node = node
		e.Update(c.report, Usage{})
		if got := samples(e, c.prefix); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSeriesOfUsage(t *testing.T) {
	gpus := []gres.GPU{{PCI: "a", Files: []string{"one"}}, {PCI: "a", Files: []string{"two"}}}
	job, busy := jobs.Job{ID: "7", GPUs: gpus, Phase: jobs.Running}, 12.5
	e := New()
	e.Update(health.Report{Node: &gres.Node{GPUs: gpus}, Jobs: []jobs.Job{job}},
		Usage{Waiting: 3, Dropped: 1, Sums: map[string][]jobs.Sums{job.Key(): {{Files: gpus[1].Files, SpinningFor: 90, Busy: &busy}}}})
	for prefix, want := range map[string][]string{
		"records":      {"records_dropped_total 1", "records_waiting 3"},
		"gpu_job_busy": {`gpu_job_busy_seconds_total{index="1",job_id="7",pci="a"} 12.5`},
		"gpu_job_spinning": {`gpu_job_spinning_for_seconds{index="0",job_id="7",pci="a"} 0`,
			`gpu_job_spinning_for_seconds{index="1",job_id="7",pci="a"} 90`},
		"gpu_job_tensor": nil,
	} {
		if got := samples(e, prefix); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
