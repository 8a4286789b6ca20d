package bind

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// ExecFlags holds the flags that `gresgen exec` has and `gresgen bind` lacks.
type ExecFlags struct {
	// Rank replaces the launcher's, unless it is negative.
	Rank            int
	AllGPUs, OpenMP bool
	// Rebind is set if some flag can change the binding of a rank that is bound already.
	Rebind bool
}

// Move is what a process must change to be bound.
type Move struct {
	// CPUs is nil if they stay as they are.
	CPUs []int
	// Unset is applied before Set.
	Unset []string
	Set   map[string]string

	Findings []gres.Finding
	// Line describes the binding, for -v.
	Line string
}

// Move plans for all ranks, and returns this one's part.
func (b Binder) Move(ctx context.Context, flags ExecFlags) (Move, error) {
	earlier := ReadMark(b.Env)
	launched, rank, err := b.ranks(flags, earlier)
	if err != nil {
		return Move{}, err
	}
	alreadyBound := earlier.isOf(b.Env) && earlier.Rank == rank.Index && earlier.Ranks == rank.Count
	if alreadyBound && !flags.Rebind {
		return Move{Line: fmt.Sprintf("rank %d of %d is bound already", rank.Index, rank.Count)}, nil
	}
	move := earlier.undo(b.Env, alreadyBound)
	b.Env = b.With(move.Set, move.Unset...)
	s, err := b.look(ctx)
	if err == nil {
		err = s.takeOwn(b.Task, launched)
	}
	if err != nil {
		return Move{}, err
	}
	if cpus, _ := ranges.Parse(earlier.CPUs); alreadyBound && cpus != nil {
		s.cpus, flags.AllGPUs, flags.OpenMP = cpus, flags.AllGPUs || earlier.AllGPUs, flags.OpenMP || earlier.OpenMP
		b.Options, b.CardsNamed = earlier.Options.Plus(b.Options), b.CardsNamed || earlier.CardsNamed
	}
	own, err := s.own(b, rank, launched, flags.AllGPUs)
	if err != nil {
		return Move{}, err
	}
	v := newVariables(b.Env)
	maps.Copy(v.changes, own.gpuVariables)
	s.chooseCards(b, v, own.Cards)
	chooseThreads(b.Task, v, own, flags.OpenMP)
	mark := Mark{Rank: rank.Index, Ranks: rank.Count, CPUs: ranges.Format(s.cpus), GPUs: own.Indexes(),
		Options: b.Options, AllGPUs: flags.AllGPUs, OpenMP: flags.OpenMP, CardsNamed: b.CardsNamed}
	mark.addTo(v)
	maps.Copy(move.Set, v.changes)
	move.CPUs, move.Findings = own.CPUs(), own.Findings
	move.Line = NewRow(rank.Index, own.Rank).Line(rank.Count, s.view.Node.Name)
	return move, nil
}

// ranks returns the rank that the launcher reports, and the rank to use, which flags or an earlier exec may override.
func (b Binder) ranks(flags ExecFlags, earlier Mark) (launched, rank jobenv.Rank, err error) {
	launched, err = b.Rank()
	rank = launched
	if earlier.isOf(b.Env) {
		rank.Index, rank.Count = earlier.Rank, earlier.Ranks
	} else if err != nil && (flags.Rank < 0 || b.Ranks == 0) {
		return launched, rank, err
	}
	rank.Count = cmp.Or(b.Ranks, rank.Count)
	if flags.Rank >= 0 {
		rank.Index = flags.Rank
	}
	if rank.Index < 0 || rank.Index >= rank.Count || rank.Count > plan.MaxRanks {
		return launched, rank, fmt.Errorf("there is no rank %d among %d; ranks count from 0, and a node can have at most %d",
			rank.Index, rank.Count, plan.MaxRanks)
	}
	launched.Count = min(launched.Count, max(plan.MaxRanks, launched.Index+1))
	return launched, rank, nil
}
