package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// recordedFault identifies a fault, so that one that lasts is added to the history only once.
type recordedFault struct {
	signal.Fault
	// Message is set for a line of the kernel's log, of which a GPU can have several under one code.
	Message string `json:"message,omitempty"`
}

func asRecorded(f gres.Finding) recordedFault {
	r := recordedFault{Fault: signal.Fault{Code: f.Code, Device: f.Device}}
	if slices.Contains([]string{codes.Xid, codes.AMDGPUFatal, codes.KernelFatal, codes.KernelWarning}, f.Code) {
		r.Message = f.Message
	}
	return r
}

// recordFaults adds to the history what is new among a pass's confirmed faults, resets and uncorrectable errors.
func (a *actor) recordFaults(ctx context.Context, confirmed []gres.Finding, running []jobs.Job) {
	s, p := a.state, a.seen.Pass
	a.noteIdentities(ctx)
	s.Recorded = slices.DeleteFunc(s.Recorded, func(r recordedFault) bool {
		stands := slices.ContainsFunc(p.Findings, func(f gres.Finding) bool { return f.Severity == gres.Error && asRecorded(f) == r })
		return !stands && p.Err == nil && p.WhyNotOver(r.Fault) == ""
	})
	for _, incident := range p.Incidents {
		r := asRecorded(incident.Finding)
		key := r.String() + " " + r.Message
		if incident.Mark == 0 || incident.Mark == s.Marks[key] {
			continue
		}
		if s.Marks == nil {
			s.Marks = map[string]uint64{}
		}
		s.Marks[key] = incident.Mark
		if incident.Severity != gres.Error {
			incident.Severity = gres.Warning
			a.record(ctx, incident, running)
		}
	}
	for _, f := range confirmed {
		incident := signal.Incident{Finding: f}
		if i := slices.IndexFunc(p.Incidents, func(known signal.Incident) bool { return known.Finding == f }); i >= 0 {
			incident = p.Incidents[i]
		}
		isKept := incident.IsOld && s.History.hasLine(incident.Line) // The node may have gone down before the second sighting.
		if r := asRecorded(f); p.NatureOf(r.Fault).Hardware && !isKept && !slices.Contains(s.Recorded, r) {
			s.Recorded = append(s.Recorded, r)
			a.record(ctx, incident, running)
		}
	}
}

func (a *actor) record(ctx context.Context, incident signal.Incident, running []jobs.Job) {
	const maxJobs = 16
	pci := incident.Device
	known := a.identify(ctx, pci)
	past := PastFault{Time: a.seen.Time.UTC().Truncate(time.Second), Severity: incident.Severity, Code: incident.Code,
		Message: fmt.Sprintf("%.*s", maxMessage, incident.Message), Log: incident.Line, Identity: known.Identity}
	for _, job := range running {
		if (pci == "" || gres.At(job.GPUs, pci) != nil) && len(past.Jobs) < maxJobs {
			past.Jobs = append(past.Jobs, job.ID)
		}
	}
	a.state.History.of(pci, cmp.Or(a.seen.UniqueID(pci), known.ID), a.seen.Pass).add(past)
}

// identity is what is known of the GPU at one address.
type identity struct {
	ID string `json:"id,omitempty"`
	// Boot is the one in which it was last read.
	Boot string `json:"boot"`
	detect.Identity
}

// noteIdentities reads each GPU's identity once in a boot, since a GPU that has failed may no longer tell it.
func (a *actor) noteIdentities(ctx context.Context) {
	for _, pci := range gres.Addresses(a.seen.Node.GPUs) {
		known, isKnown := a.state.Identities[pci]
		if !isKnown || known.Boot != a.state.Boot || known.Serial == "" && a.seen.Serial(pci) != "" {
			a.identify(ctx, pci)
		}
	}
}

// identify joins what the GPU at an address tells now, what its driver has logged, and what it told before.
func (a *actor) identify(ctx context.Context, pci string) identity {
	s, o := a.state, a.seen
	gpus := slices.Concat(gres.At(o.Node.All(), pci), gres.At(o.Expected(), pci))
	if len(gpus) == 0 {
		return identity{}
	}
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	board := o.Log.Boards[pci]
	now := identity{cmp.Or(o.UniqueID(pci), board.UUID), s.Boot, detect.ReadIdentity(ctx, a.Machine, o.Result, gpus[0])}
	now.Identity = now.Or(detect.Identity{Serial: board.Serial})
	if was := s.Identities[pci]; was.ID == now.ID || was.ID == "" || now.ID == "" {
		now.ID, now.Identity = cmp.Or(now.ID, was.ID), now.Or(was.Identity)
	}
	now.Model = cmp.Or(now.Model, gpus[len(gpus)-1].Name, gpus[0].Model)
	if s.Identities == nil {
		s.Identities = map[string]identity{}
	}
	s.Identities[pci] = now
	return now
}
