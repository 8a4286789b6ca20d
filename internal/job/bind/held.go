package bind

import (
	"context"
	"errors"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
)

// Held is the GPUs that a process has on its node.
type Held struct {
	Node string
	GPUs []gres.GPU
	// All is the node's GPUs, partitions and instances, or nil if some may be hidden from the process.
	All []gres.GPU
}

// Held returns the GPUs that Slurm has given to this process, even if its variables hide some. Without Slurm, they decide.
func (b Binder) Held(ctx context.Context) (Held, error) {
	b.needsDetails = true
	s, err := b.look(ctx)
	if err != nil {
		return Held{}, err
	}
	s.takeWholeNode()
	given, err := s.devices.OfTask(b.Env, s.all)
	switch {
	case len(s.all) == 0:
		err = errors.New("this machine has no GPU")
	case len(given) > 0:
		s.gpus = ranges.Common(given, s.gpus)
	case err == nil:
		err = s.takeGivenGPUs(b.Task)
	}
	if err == nil && len(s.gpus) == 0 {
		err = errors.New("this process can use no GPU; see `gresgen verify`")
	}
	if err != nil {
		return Held{}, err
	}
	held := Held{Node: s.view.Node.Name}
	for _, index := range s.gpus {
		held.GPUs = append(held.GPUs, s.devices[index])
	}
	if !s.view.Partial {
		held.All = s.all
	} else if published := s.published(); published != nil {
		held.All = published.All()
	}
	return held, nil
}
