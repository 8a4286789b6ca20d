package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// observation is all that one pass has read.
type observation struct {
	evidence
	result   detect.Result
	readings detect.Readings
	lookErr  error
	here     site.Site

	events  []kmsg.Tally
	logNext uint64
	logErr  error

	// recordErr is set if there is an accepted record that cannot be read.
	recordErr error
	// idle holds the GPUs that were looked at for leftovers of jobs, and have none.
	idle map[string]bool
	// troubles are the findings about what could not be read.
	troubles []gres.Finding
}

func (o *observation) blind() bool { return errors.Is(o.lookErr, detect.ErrBlind) }

func (o *observation) trouble(code string, err error, remedy string) {
	if err != nil {
		o.troubles = append(o.troubles, gres.Finding{Severity: gres.Warning, Code: code, Message: err.Error(), Remedy: remedy})
	}
}

// name returns a function that gives Slurm's name for the node, and asks the controller only if it must.
func (o *observation) name(slurm site.Source) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		if o.here.Config != nil || o.fragment != nil {
			return o.now.Name, nil
		}
		return slurm.AskName(ctx)
	}
}

// libraryRest spares GPUs without persistence mode, which NVML starts and stops each time that it is asked.
type libraryRest struct {
	// passes counts down to the next that asks NVML.
	passes int
	// answer is the node from NVML's last answer.
	answer *gres.Node
	// wanted is set while a fault needs NVML to confirm it or to end it.
	wanted bool
}

const passesOfRest = 19

func lacksPersistence(f gres.Finding) bool { return f.Code == codes.NoPersistence }

// detectGPUs asks no library about AMD's GPUs.
func (m *Monitor) detectGPUs(ctx context.Context, fragment *gres.Node) (detect.Result, error) {
	o := m.Options.With(detect.Extent{SkipConfirmation: true, SkipSurroundings: true})
	o.Previous = fragment
	if o.Source == detect.RSMI {
		o.Source = detect.Auto
	}
	resting := m.rest.passes > 0 && !m.rest.wanted
	if resting {
		o.Source, o.Previous = detect.Kernel, m.rest.answer
	}
	result, err := detect.Run(ctx, m.Machine, o)
	switch n := result.Node; {
	case resting:
		m.rest.passes--
		n.Libraries = m.rest.answer.Libraries
		n.Findings = append(n.Findings, m.rest.answer.Findings[slices.IndexFunc(m.rest.answer.Findings, lacksPersistence)])
	case slices.ContainsFunc(n.Findings, lacksPersistence):
		answer := *n
		answer.Findings = slices.Clone(n.Findings)
		m.rest.passes, m.rest.answer = passesOfRest, &answer
	default:
		m.rest.passes = 0
	}
	if fragment != nil && !errors.Is(err, detect.ErrBlind) {
		result.Reselect(o.Policy, fragment.Declared, fragment)
	}
	return result, err
}

// observe reads everything that needs no lock.
func (m *Monitor) observe(ctx context.Context) *observation {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	o := &observation{evidence: evidence{fragment: m.RunDir.InUse(&m.fragment), policy: m.Options.Policy}}
	o.result, o.lookErr = m.detectGPUs(ctx, o.fragment)
	o.now, o.partial = o.result.Node, o.result.Partial
	var late error
	o.readings, late = detect.ReadVitals(ctx, m.Machine, o.result)
	o.lookErr = cmp.Or(o.lookErr, late)
	o.trouble(codes.DetectionFailed, o.lookErr, "see `gresgen doctor`")
	m.observeLog(ctx, o)
	m.observeSite(ctx, o)

	hardware := o.now.Findings
	o.now.Follow(nil, o.policy) // for the Gres= that a change calls for
	o.now.Findings = hardware
	return o
}

func (m *Monitor) observeLog(ctx context.Context, o *observation) {
	// The log has time of its own, since it matters most when a GPU's files hang.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.Timeout)
	defer cancel()
	o.events, o.logErr = m.log.Read(ctx, m.KernelLog)
	o.logNext = m.log.Next
	if o.logErr != nil && len(o.now.All()) > 0 {
		o.trouble(codes.LogUnreadable, fmt.Errorf("cannot read the kernel's log, so Xids and amdgpu's errors go unseen: %w", o.logErr),
			"run gresgen as root or with CAP_SYSLOG, or set kernel_log")
	}
}

func (m *Monitor) observeSite(ctx context.Context, o *observation) {
	o.here, _ = m.Slurm.Learn(context.WithoutCancel(ctx), site.Query{FilesOnly: true, SkipGresConf: true}) // FilesErr has the error.
	if err := o.here.FilesErr; err != nil {
		o.trouble(codes.SlurmUnreachable, fmt.Errorf("cannot read Slurm's files: %w", err), "mend the file, or its file system")
	}
	o.now.Name = o.here.Name
	if o.here.Config == nil && o.fragment != nil {
		o.now.Name = cmp.Or(m.Slurm.Name, o.fragment.Name)
	}
}

func gpusOf(d *gres.Declared) int { return gres.Total(cmp.Or(d, &gres.Declared{}).Gres, "gpu") }

// countDeclared works out how many GPUs Slurm has in force. slurm.conf may have been edited since slurmd read it.
func (m *Monitor) countDeclared(ctx context.Context, o *observation) {
	inFiles, atStart := 0, 0
	if o.here.Config != nil {
		inFiles = gpusOf(o.here.Declared)
	}
	if o.fragment != nil {
		atStart = gpusOf(o.fragment.Declared)
	}
	o.intended, o.declared = cmp.Or(inFiles, atStart), cmp.Or(min(inFiles, atStart), inFiles, atStart)
	if !o.isShort() || o.blind() {
		return
	}
	// Only the controller knows for sure. Without its answer, the files stand.
	name, err := o.name(m.Slurm)(ctx)
	if err != nil {
		return
	}
	if node, err := m.Controller.Node(ctx, name); err == nil && node.Gres != nil && !node.Is("INVALID_REG") {
		o.declared = min(o.declared, gres.Total(node.Gres, "gpu"))
	}
}

func (o *observation) hasLibrary() bool {
	return slices.ContainsFunc(o.now.Libraries, func(l gres.Library) bool { return l.Status != string(probe.NotFound) })
}
