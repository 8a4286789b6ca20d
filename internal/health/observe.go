package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// observation is all that one pass has read.
type observation struct {
	*signal.Pass
	site  site.Site
	began time.Time
	// troubles are the findings about what could not be read.
	troubles []gres.Finding
}

func (o *observation) trouble(code string, err error, remedy string) {
	if err != nil {
		o.troubles = append(o.troubles, gres.Finding{Severity: gres.Warning, Code: code, Message: err.Error(), Remedy: remedy})
	}
}

// name returns Slurm's name for the node, and asks the controller only if it must.
func (o *observation) name(ctx context.Context, slurm site.Source) (string, error) {
	if o.site.Config != nil || o.InUse != nil {
		return o.Node.Name, nil
	}
	return slurm.AskName(ctx)
}

// observe finds the GPUs and reads Slurm's files. Both can be slow, and need no lock.
func (m *Monitor) observe(ctx context.Context) *observation {
	o := &observation{began: time.Now(), Pass: &signal.Pass{
		Rules: m.Rules.Rules, Policy: m.Options.Policy, Machine: m.Machine, Processes: m.Processes, Log: &m.log,
		InUse: m.RunDir.InUse(&m.inUse),
	}}
	o.LogTimeout = m.Timeout
	bounded, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	o.Result, o.Err = m.detectGPUs(bounded, o.InUse)
	hardware := o.Node.Findings
	o.Node.Follow(nil, o.Policy) // so that a message can name the Gres= to declare
	o.Node.Findings = hardware

	o.site, _ = m.Slurm.Learn(context.WithoutCancel(ctx), site.Query{FilesOnly: true, SkipGresConf: true}) // FilesErr has the error.
	o.SlurmErr, o.Node.Name = o.site.FilesErr, o.site.Name
	if o.SlurmErr != nil {
		o.trouble(codes.SlurmUnreachable, fmt.Errorf("cannot read Slurm's files: %w", o.SlurmErr), "fix the file, or its file system")
	}
	if o.site.Config == nil && o.InUse != nil {
		o.Node.Name = cmp.Or(m.Slurm.Name, o.InUse.Name)
	}
	return o
}

// judge reads the counters and runs the signals. Call it under the state's lock:
// a reading that is older than the stored one would look like a reset of the counters.
func (m *Monitor) judge(ctx context.Context, o *observation, s *state) {
	o.Known, o.Standing, o.Boot, o.Time = &s.Baselines, s.Life.Drain.Faults, s.Boot, time.Now()
	if m.Now != nil {
		o.Time = m.Now()
	}
	m.readRecord(o)
	m.countDeclared(ctx, o)
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	var late error
	o.Vitals, late = detect.ReadVitals(ctx, m.Machine, o.Result)
	o.Err = cmp.Or(o.Err, late)
	o.trouble(codes.DetectionFailed, o.Err, "see `gresgen doctor`")
	o.Read(ctx)
	o.Judge()
}

// readRecord adds the accepted record to an observation, if it is meant for this node.
func (m *Monitor) readRecord(o *observation) {
	record, err := m.Accepted(&m.accepted)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		o.RecordErr = err
		o.trouble(codes.State, err, "run `gresgen accept` again")
	case o.Blind() || stored.IsFor(record, o.Node):
		o.Accepted = record
	case record.Reference:
		o.troubles = append(o.troubles, gres.Finding{Severity: gres.Info, Code: codes.State,
			Message: "the accepted record is for another kind of node, and is ignored"})
	default:
		o.trouble(codes.State, fmt.Errorf("the accepted record is that of %s, as in a cloned image, and is ignored", record.Name),
			"run `gresgen accept`")
	}
}

func gpusOf(d *gres.Declared) int { return gres.Total(cmp.Or(d, &gres.Declared{}).Gres, "gpu") }

// countDeclared works out how many GPUs the running Slurm expects. slurm.conf may have been edited since slurmd read it.
func (m *Monitor) countDeclared(ctx context.Context, o *observation) {
	inFiles, atStart := 0, 0
	if o.site.Config != nil {
		inFiles = gpusOf(o.site.Declared)
	}
	if o.InUse != nil {
		atStart = gpusOf(o.InUse.Declared)
	}
	o.Intended, o.Declared = cmp.Or(inFiles, atStart), cmp.Or(min(inFiles, atStart), inFiles, atStart)
	if !o.IsShort() || o.Blind() {
		return
	}
	// Only the controller knows for sure. If it does not answer, the files are used.
	name, err := o.name(ctx, m.Slurm)
	if err != nil {
		return
	}
	if node, err := m.Controller.Node(ctx, name); err == nil && node.Gres != nil && !node.Is("INVALID_REG") {
		o.Declared = min(o.Declared, gres.Total(node.Gres, "gpu"))
	}
}
