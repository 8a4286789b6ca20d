package tests

import "testing"

// What the shipped scripts add to a job that has all of the node, with draining on, so that both check the node.
func BenchmarkPrologAndEpilog(b *testing.B) {
	h := boot(b, "mi300x-cpx")
	installScripts(h)
	h.Put(settings, "drain = yes\nundrain = yes\ntextfile = "+metricsFile)
	cluster(h)
	h.Must("gresgen", "accept")
	h.Env = append(h.Env, "SLURM_JOB_ID=1", "SLURM_JOB_GPUS=0-62", "SLURM_JOB_USER=root", "SLURM_JOB_UID=0")
	// The scripts hide gresgen's failures, and a failure would be quick.
	h.Must("/run/scripts/prolog")
	h.Must("gresgen", "health")
	contains(b, h.Get(metricsFile), `{index="62",job_id="1"`, "gresgen_node_healthy 1")
	h.Must("/run/scripts/epilog")
	h.Must("gresgen", "health")
	lacks(b, h.Get(metricsFile), "job_id")

	t := medians(b, h, 41, "/run/scripts/prolog", "/run/scripts/epilog")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(t[0].Milliseconds, "prolog-ms")
	b.ReportMetric(t[1].Milliseconds, "epilog-ms")
	report(b, t[0].Milliseconds+t[1].Milliseconds, 100, "both-ms")
}

func BenchmarkEpilog(b *testing.B) {
	h := boot(b, "mi300x-cpx")
	cluster(h)
	h.Env = append(h.Env, "SLURM_JOB_ID=1", "SLURM_JOB_GPUS=0-62", "SLURM_JOB_USER=root", "SLURM_JOB_UID=0")
	b.ReportMetric(0, "ns/op")
	report(b, medians(b, h, 41, "gresgen prolog", "gresgen epilog")[1].Milliseconds, 50, "ms")
}
