package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/wording"
)

// ErrFewer means that a node has fewer GPUs than are declared, which is most likely a fault that should not become normal.
var ErrFewer = errors.New("repair the node, declare fewer GPUs, or give --force")

// CheckCount returns ErrFewer, with the numbers, if that applies.
func CheckCount(n *gres.Node) error {
	if declared := gpusOf(n.Declared); len(n.GPUs) < declared {
		return fmt.Errorf("%s has %s, but %d are declared; %w", n.Name, wording.Count(len(n.GPUs), "GPU"), declared, ErrFewer)
	}
	return nil
}

// Acceptance is what `accept` has changed.
type Acceptance struct {
	// Forgiven lists the problems that are now ignored, and Standing the faults that remain.
	Forgiven, Standing []string
}

// Accept records a node's GPUs and ports as the expected ones, and takes all that has been counted or logged so far as known.
func (m *Monitor) Accept(ctx context.Context, n *gres.Node) (Acceptance, error) {
	release, err := m.lock(ctx)
	if err != nil {
		return Acceptance{}, err
	}
	defer release()
	s, err := m.loadState()
	if errors.Is(err, errNewerState) { // Any other damage is repaired by this write.
		return Acceptance{}, err
	}
	o := m.observe(ctx)
	m.judge(ctx, o, s)
	if o.Err != nil {
		return Acceptance{}, o.Err
	}
	// If the state has lost our drain, adopt it now. Otherwise a later pass would treat its faults as unrepaired.
	a, r := &actor{Monitor: m, seen: o, state: s}, m.report(o)
	e := a.evidence(&r, nil)
	e.Unsure = e.Unsure || gres.HasError(o.Findings)
	a.run(ctx, e, &r)
	a.recordFaults(ctx, ErrorsOf(o.Findings), r.Jobs)
	before := o.Findings
	if err := m.Nodes.Accept(n); err != nil {
		return Acceptance{}, err
	}
	o.Accepted, o.RecordErr = n, nil
	o.Accept()
	result := Acceptance{Forgiven: s.forgiven(before, o.Findings)}
	for _, f := range ErrorsOf(o.Findings) {
		result.Standing = append(result.Standing, f.Summary())
	}
	s.Life, s.TestWarnings, s.AcceptedAt = s.Life.Accept(), nil, time.Now()
	if err := s.save(m.StateDir); err != nil || s.Life.Phase == phase.InService {
		return result, err
	}
	// The reason must tell of this at once: the fleet reads it there, and so does a stateless node after its next boot.
	a.save = func() { _ = s.save(m.StateDir) } // The last write reports any error.
	e.OnlyDrains, e.Unsure = true, gres.HasError(o.Findings)
	a.run(ctx, e, &r)
	return result, s.save(m.StateDir)
}

// forgiven lists what was wrong before, and no longer counts.
func (s *state) forgiven(before, after []gres.Finding) []string {
	var lines []string
	for _, f := range before {
		if f.Severity != gres.Info && !slices.Contains(after, f) {
			lines = append(lines, f.Summary())
		}
	}
	for _, f := range s.Life.Drain.Faults {
		isSame := func(seen gres.Finding) bool { return seen.Code == f.Code && seen.Device == f.Device }
		if f.Code != "" && !slices.ContainsFunc(before, isSame) {
			lines = append(lines, "the node was drained for "+f.String())
		}
	}
	for _, e := range s.history() {
		if len(e.Returns) > 0 {
			lines = append(lines, strings.TrimPrefix(e.PCI+": "+wording.Count(len(e.Returns), "return")+" to service after a fault", ": "))
		}
	}
	if d := s.Life.Drain; d.Bar == phase.FailedTest {
		lines = append(lines, cmp.Or(d.Tests.Failure, "a test failed")+"; it will run again")
	}
	return lines
}

// AcceptKind records another machine's GPUs and ports as those that every node of its kind should have.
func (m *Monitor) AcceptKind(ctx context.Context, n *gres.Node) error {
	reference := *n
	reference.Reference, reference.GPUs = true, slices.Clone(n.GPUs)
	for i := range reference.GPUs {
		reference.GPUs[i].UniqueID = ""
	}
	release, err := m.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	return m.Nodes.Accept(&reference)
}
