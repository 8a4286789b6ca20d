package health

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/store"
)

// Rules are the site's thresholds and permissions.
type Rules struct {
	Drain, Undrain     bool
	QuietPeriod        time.Duration
	MaxDrained         int // 0 is no limit
	Sightings          int
	Recheck            time.Duration
	DrainUncorrectable bool
	DrainMismatch      bool
	UncorrectableLimit int
	CorrectableLimit   int
	RetiredPageLimit   int
}

// Config is everything that a reload may change.
type Config struct {
	Rules
	Machine    detect.Machine
	Options    detect.Options
	Timeout    time.Duration
	Slurm      site.Slurm
	Controller Controller
	StateDir   string
	RunDir     rundir.Dir
}

// Monitor runs passes, and counts how many in a row have seen each fault.
type Monitor struct {
	Config
	sightings map[string]int
	last      *state // stands in for a state file that cannot be written

	fragment, accepted rundir.NodeCache
}

// Report is the outcome of a pass. Among its findings, an error is a fault that has been seen often enough.
type Report struct {
	Node              *gres.Node
	Findings          []gres.Finding
	Vitals            []detect.Vitals
	Expected, Present int
	// Watched holds the PCI address of each GPU that is expected or present.
	Watched []string
	// Suspect is set while a fault awaits another sighting.
	Suspect bool
	// Blind is set if the pass could not read the hardware at all.
	Blind  bool
	Action Action
	Time   time.Time
}

// look reads the GPUs. It asks no library about AMD's.
func (c Config) look(ctx context.Context, previous *gres.Node) (detect.Result, []detect.Vitals, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	o := c.Options.At(detect.GPUsOnly)
	o.Previous = previous
	if o.Source == detect.RSMI {
		o.Source = detect.Auto
	}
	result, err := detect.Run(ctx, c.Machine, o)
	vitals, late := detect.ReadVitals(ctx, c.Machine, result)
	return result, vitals, cmp.Or(err, late)
}

// Once is a pass that, on a suspicion, looks again until it is confirmed or gone.
func (m *Monitor) Once(ctx context.Context) Report {
	r := m.Pass(ctx)
	for pass := 1; r.Suspect && pass < m.Sightings; pass++ {
		time.Sleep(m.Recheck)
		r = m.Pass(ctx)
	}
	return r
}

// Pass looks once, and drains or undrains as the rules allow.
func (m *Monitor) Pass(ctx context.Context) Report {
	var troubles []gres.Finding
	trouble := func(code string, err error, remedy string) {
		if err != nil {
			troubles = append(troubles, gres.Finding{Severity: gres.Warning, Code: code, Message: err.Error(), Remedy: remedy})
		}
	}
	e := evidence{fragment: m.RunDir.Node(&m.fragment), policy: m.Options.Policy}
	result, vitals, lookErr := m.look(ctx, e.fragment)
	trouble(codes.DetectionFailed, lookErr, "see `gresgen doctor`")
	if e.fragment != nil && !errors.Is(lookErr, detect.ErrBlind) {
		result.Reselect(e.policy, e.fragment.Declared, e.fragment)
	}
	e.now, e.partial = result.Node, result.Partial
	r := Report{Node: e.now, Vitals: vitals, Present: len(e.now.GPUs), Blind: errors.Is(lookErr, detect.ErrBlind), Time: time.Now()}

	release, lockErr := m.lock(ctx)
	defer release()
	var err error
	e.accepted, err = rundir.ReadNode(filepath.Join(m.StateDir, acceptedFile), &m.accepted)
	if !errors.Is(err, fs.ErrNotExist) {
		trouble(codes.State, err, "run `gresgen accept` again")
	}
	s, loadErr := loadState(m.StateDir)
	trouble(codes.State, cmp.Or(lockErr, loadErr), "let gresgen write to its state folder, or name another with --state-dir")
	s = cmp.Or(m.last, s)
	save := func() {
		m.last = s
		if lockErr == nil && !errors.Is(loadErr, errNewerState) {
			err := s.save(m.StateDir)
			trouble(codes.State, err, "make room in "+m.StateDir)
			if err == nil {
				m.last = nil
			}
		}
	}

	// The files are read afresh, lest an old Gres= drain a node that has been changed on purpose.
	here, _ := m.Slurm.Learn(ctx, site.FilesOnly) // Unreadable files declare nothing.
	e.declared = here.Declared
	if here.Config == nil && e.fragment != nil {
		e.declared, here.Name = e.fragment.Declared, cmp.Or(m.Slurm.Name, e.fragment.Name)
	}
	e.now.Name = here.Name
	hardware := len(e.now.Findings)
	e.now.Follow(nil, e.policy) // for the Gres= that a change calls for
	e.now.Findings = e.now.Findings[:hardware]
	expected := e.expected()
	r.Expected, r.Watched = len(expected), gres.Addresses(slices.Concat(expected, e.now.GPUs))
	if e.accepted == nil {
		r.Expected = max(r.Expected, e.declaredGPUs())
	}
	s.Draining = m.Drain
	s.Uncorrectable.update(vitals)
	if !r.Blind {
		r.Findings = m.assess(e, expected, vitals, s.Uncorrectable)
	}
	faults := m.confirm(&r)

	d := drainer{m.Controller, m.Rules, s, func(ctx context.Context) (string, error) {
		if here.Config != nil || e.fragment != nil {
			return here.Name, nil
		}
		return m.Slurm.AskName(ctx)
	}, save}
	switch {
	case len(faults) > 0:
		s.QuietSince, r.Action = time.Time{}, d.drain(ctx, faults)
	case r.Suspect || lookErr != nil || inDoubt(r, s.Uncorrectable):
		s.QuietSince = time.Time{}
	default:
		r.Action = d.undrain(ctx, r.Time)
	}
	save()
	r.Findings = append(r.Findings, slices.Compact(troubles)...)
	return r
}

func (m *Monitor) assess(e evidence, expected []gres.GPU, vitals []detect.Vitals, known baseline) []gres.Finding {
	findings := assessPresence(e, expected)
	for i, f := range findings {
		if f.Code == codes.LibraryMismatch && m.DrainMismatch {
			findings[i].Severity = gres.Error
		}
	}
	for _, v := range vitals {
		findings = append(findings, assessVitals(v, known, m.Rules)...)
	}
	return findings
}

// confirm returns the faults that enough passes in a row have seen, and turns the others into warnings.
func (m *Monitor) confirm(r *Report) (faults []gres.Finding) {
	sightings := map[string]int{}
	for i, f := range r.Findings {
		if f.Severity != gres.Error {
			continue
		}
		// A dying GPU shows as one fault and then another, so they count together.
		sightings[f.Device] = min(m.sightings[f.Device]+1, m.Sightings)
		if sightings[f.Device] == m.Sightings {
			faults = append(faults, f)
		} else {
			r.Suspect, r.Findings[i].Severity = true, gres.Warning
			r.Findings[i].Message += " (not yet confirmed)"
		}
	}
	m.sightings = sightings
	return faults
}

// inDoubt reports whether a fault could be hiding behind something that the pass could not read.
func inDoubt(r Report, known baseline) bool {
	if slices.ContainsFunc(r.Findings, func(f gres.Finding) bool {
		return codes.Table[f.Code].Class == codes.Unseen || f.Code == codes.LibraryMismatch
	}) {
		return true
	}
	return slices.ContainsFunc(r.Vitals, func(v detect.Vitals) bool {
		counters := 0
		for key := range known {
			if strings.HasPrefix(key, v.PCI+"/") {
				counters++
			}
		}
		return v.PagesUnknown || v.Blocks != nil && len(v.Blocks) < counters
	})
}

// lock keeps a daemon, a prolog and `accept` from writing the state at once.
func (c Config) lock(ctx context.Context) (release func(), err error) {
	path, err := lockFile(c.StateDir, "state.lock")
	if err != nil {
		return func() {}, err
	}
	return store.Lock(ctx, path, c.Timeout)
}

// Claim makes this process the only daemon of the state folder.
func (c Config) Claim(ctx context.Context) (release func(), err error) {
	path, err := lockFile(c.StateDir, "daemon.lock")
	if err != nil {
		return nil, err
	}
	return store.Lock(ctx, path, 0)
}

// Accept records a node's GPUs as the expected ones, and their error counts as known.
func (c Config) Accept(ctx context.Context, n *gres.Node) error {
	record, err := json.MarshalIndent(n, "", "  ")
	if err != nil {
		return err
	}
	_, vitals, err := c.look(ctx, n)
	if err != nil {
		return err
	}
	release, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	s, err := loadState(c.StateDir)
	if errors.Is(err, errNewerState) { // Any other damage is mended by this write.
		return err
	}
	if _, err := store.Write(c.StateDir, store.File{Name: acceptedFile, Content: append(record, '\n')}); err != nil {
		return err
	}
	s.Uncorrectable = baseline{}
	s.Uncorrectable.update(vitals)
	return s.save(c.StateDir)
}

// Shielded reports whether draining is on, and the controller confirms that the node is drained and has jobs.
func (c Config) Shielded(ctx context.Context, name string) bool {
	if s, _ := loadState(c.StateDir); !c.Drain && !s.Draining { // A damaged state says no.
		return false
	}
	node, err := c.Controller.Node(ctx, name)
	return err == nil && node.Is("DRAIN") && node.Busy()
}
