package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/metrics"
	"github.com/gresgen/gresgen/internal/job/usage/record"
)

// Health checks the node once. Where no daemon runs it takes the daemon's place, and writes the metrics too.
func Health(ctx context.Context, s *config.Settings, log Log) (health.Report, error) {
	monitor := s.Monitor()
	defer monitor.Close()
	report := monitor.Once(ctx)
	if ctx.Err() != nil {
		return report, errors.New("interrupted")
	}
	used := joinJobs(ctx, s.Recorder(), &report)
	if s.Textfile != "" && !monitor.DaemonRuns(ctx) {
		exporter := metrics.New()
		exporter.Update(report, used)
		log.Findings(writeTextfile(exporter, s.Textfile)...)
	}
	return report, nil
}

// joinJobs tells the running jobs' records of a pass's faults, and adds to the pass what the records know.
// The metrics of a GPU that a job holds then come from the same sample as the job's record.
func joinJobs(ctx context.Context, recorder *record.Recorder, report *health.Report) metrics.Usage {
	if faults := health.ErrorsOf(report.Findings); len(faults) > 0 && len(report.Jobs) > 0 {
		_ = recorder.NoteFaults(ctx, faults) // The next pass, or the epilog, finds them again.
	}
	backlog := recorder.Backlog()
	report.Findings = slices.Concat(report.Findings, recorder.HeatFindings(report.Node.GPUs), backlog.Findings)
	used := metrics.Usage{Waiting: backlog.Waiting, Dropped: backlog.Dropped}
	if len(report.Jobs) == 0 {
		return used
	}
	var samples map[string]sysfs.Sensors
	samples, used.Sums = recorder.Latest()
	for i, v := range report.GPUs {
		if sample, isSampled := samples[v.PCI]; isSampled {
			report.GPUs[i].Sensors = sample
		}
	}
	return used
}

func writeTextfile(exporter *metrics.Exporter, path string) []gres.Finding {
	if err := exporter.WriteTextfile(path); err != nil {
		return []gres.Finding{{Severity: gres.Warning, Code: codes.Textfile,
			Message: "cannot write the metrics: " + err.Error(), Remedy: "give gresgen write access to the textfile's folder"}}
	}
	return nil
}
