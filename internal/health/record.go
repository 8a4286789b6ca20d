package health

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/wording"
)

// readRecord adds the accepted record to an observation, if it is meant for this node.
func (m *Monitor) readRecord(o *observation) {
	record, err := m.Accepted(&m.accepted)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		o.recordErr = err
		o.trouble(codes.State, err, "run `gresgen accept` again")
	case o.blind() || stored.IsFor(record, o.now):
		o.accepted = record
	case record.Reference:
		o.troubles = append(o.troubles, gres.Finding{Severity: gres.Info, Code: codes.State, Message: "the accepted record is for another kind of node, and is ignored"})
	default:
		o.trouble(codes.State, fmt.Errorf("the accepted record is that of %s, as in a cloned image, and is ignored", record.Name), "run `gresgen accept`")
	}
}

// ErrFewer means that a node has fewer GPUs than are declared, which is most likely a fault that should not become normal.
var ErrFewer = errors.New("mend it, or declare fewer; or give --force")

// CheckCount returns ErrFewer, with the numbers, if that applies.
func CheckCount(n *gres.Node) error {
	if declared := gpusOf(n.Declared); len(n.GPUs) < declared {
		return fmt.Errorf("%s has %s, but %d are declared; %w", n.Name, wording.Count(len(n.GPUs), "GPU"), declared, ErrFewer)
	}
	return nil
}

// Accept records a node's GPUs and ports as the expected ones, and all that is wrong with them so far as known.
func (m *Monitor) Accept(ctx context.Context, n *gres.Node) error {
	o := m.observe(ctx)
	if o.lookErr != nil {
		return o.lookErr
	}
	return m.writeRecord(ctx, n, func(s *state) {
		// The reason that a lost state would have held must not come back later as an unmended fault.
		_ = drainer{m.Controller, m.Config, s, o.name(m.Slurm), func() {}}.adopt(ctx) // The next pass tries again.
		s.Faults, s.Events, s.Accepted = nil, nil, true
		s.Uncorrectable, s.FailedPages, s.IDs = baseline{}, baseline{}, map[string]string{}
		s.update(o.readings.GPUs)
		s.noteReplaced(o.evidence)
		if o.logErr == nil {
			s.LogFrom = o.logNext
		}
	})
}

// AcceptKind records another machine's GPUs and ports as those that every node of its kind should have.
func (m *Monitor) AcceptKind(ctx context.Context, n *gres.Node) error {
	reference := *n
	reference.Reference, reference.GPUs = true, slices.Clone(n.GPUs)
	for i := range reference.GPUs {
		reference.GPUs[i].UniqueID = ""
	}
	return m.writeRecord(ctx, &reference, nil)
}

// writeRecord stores a record and, unless change is nil, changes the state to go with it.
func (m *Monitor) writeRecord(ctx context.Context, n *gres.Node, change func(*state)) error {
	release, err := m.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	s, err := loadState(m.StateDir)
	if errors.Is(err, errNewerState) { // Any other damage is mended by this write.
		return err
	}
	if err := m.Nodes.Accept(n); err != nil || change == nil {
		return err
	}
	change(s)
	return s.save(m.StateDir)
}
