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

// Wish is what the flags of `gresgen exec` add to those of the plan.
type Wish struct {
	// Rank replaces the launcher's, unless it is negative.
	Rank            int
	AllGPUs, OpenMP bool
	// Again is set if some flag can change the place of a rank that is bound already.
	Again bool
}

// Move is what a process must change to take its place.
type Move struct {
	// CPUs is nil if they stay as they are.
	CPUs []int
	// Unset is applied before Set.
	Unset []string
	Set   map[string]string

	Findings []gres.Finding
	// Line says where the rank is.
	Line string
}

// Move plans for all ranks, and returns this one's part.
func (b Binder) Move(ctx context.Context, wish Wish) (Move, error) {
	earlier := ReadMark(b.Env)
	launched, rank, err := b.ranks(wish, earlier)
	if err != nil {
		return Move{}, err
	}
	again := earlier.isOf(b.Env) && earlier.Rank == rank.Index && earlier.Ranks == rank.Count
	if again && !wish.Again {
		return Move{Line: fmt.Sprintf("rank %d of %d is bound already", rank.Index, rank.Count)}, nil
	}
	move := earlier.undo(b.Env, again)
	b.Env = b.With(move.Set, move.Unset...)
	s, err := b.look(ctx)
	if err == nil {
		err = s.takeOwn(b.Task, launched)
	}
	if err != nil {
		return Move{}, err
	}
	if cpus, _ := ranges.Parse(earlier.CPUs); again && cpus != nil {
		s.cpus, wish.AllGPUs, wish.OpenMP = cpus, wish.AllGPUs || earlier.AllGPUs, wish.OpenMP || earlier.OpenMP
		b.Options = earlier.Options.Plus(b.Options)
	}
	own, err := s.own(b, rank, launched, wish.AllGPUs)
	if err != nil {
		return Move{}, err
	}
	v := newVariables(b.Env)
	maps.Copy(v.changes, own.gpuVariables)
	s.chooseCards(b, v, own.Cards)
	chooseThreads(b.Task, v, own, wish.OpenMP)
	mark := Mark{Rank: rank.Index, Ranks: rank.Count, CPUs: ranges.Format(s.cpus), GPUs: own.Indexes(),
		Options: b.Options, AllGPUs: wish.AllGPUs, OpenMP: wish.OpenMP}
	mark.addTo(v)
	maps.Copy(move.Set, v.changes)
	move.CPUs, move.Findings = own.CPUs(), own.Findings
	move.Line = NewRow(rank.Index, own.Rank).Line(rank.Count, s.view.Node.Name)
	return move, nil
}

// ranks returns the rank as the launcher has it, and as the flags or an earlier exec have it.
func (b Binder) ranks(wish Wish, earlier Mark) (launched, rank jobenv.Rank, err error) {
	launched, err = b.Rank()
	rank = launched
	if earlier.isOf(b.Env) {
		rank.Index, rank.Count = earlier.Rank, earlier.Ranks
	} else if err != nil && (wish.Rank < 0 || b.Ranks == 0) {
		return launched, rank, err
	}
	rank.Count = cmp.Or(b.Ranks, rank.Count)
	if wish.Rank >= 0 {
		rank.Index = wish.Rank
	}
	if rank.Index < 0 || rank.Index >= rank.Count || rank.Count > plan.MaxRanks {
		return launched, rank, fmt.Errorf("there is no rank %d among %d, of at most %d on a node", rank.Index, rank.Count, plan.MaxRanks)
	}
	launched.Count = min(launched.Count, max(plan.MaxRanks, launched.Index+1))
	return launched, rank, nil
}
