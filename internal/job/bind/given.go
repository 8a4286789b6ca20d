package bind

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
)

// takeGivenGPUs narrows the share to the GPUs that Slurm gave, and then to those that the user has left visible.
func (s *share) takeGivenGPUs(task jobenv.Task) error {
	env := task.Env
	given, err := s.devices.OfTask(env, s.all)
	switch usable := ranges.Common(given, s.gpus); {
	case err != nil:
		return err
	case len(usable) < len(given):
		return fmt.Errorf("the job was given GPU %s, but cannot use them all; see `gresgen verify`", ranges.Format(given))
	case len(given) > 0:
		s.gpus = given
	case task.InJob() && !s.ownsUnlistedGPUs(env):
		return errors.New("the job was given no GPU")
	}
	var visible []int
	for _, v := range vendors.All {
		own := slices.DeleteFunc(slices.Clone(s.gpus), func(index int) bool { return string(s.devices[index].Vendor) != v.Name })
		if len(own) > 0 {
			visible = append(visible, s.visible(env, v, own, len(given) > 0)...)
		}
	}
	if len(visible) == 0 && len(s.gpus) > 0 {
		variable := vendors.Named(s.devices[s.gpus[0]].Vendor).Variable
		return fmt.Errorf("the GPU variables, such as %s, hide all of GPU %s", variable, ranges.Format(s.gpus))
	}
	slices.Sort(visible)
	s.gpus = visible
	return nil
}

// ownsUnlistedGPUs reports whether a job without SLURM_STEP_GPUS may use the GPUs that it sees:
// Slurm does not manage any here, or it has chosen them in another way, as for shards.
func (s *share) ownsUnlistedGPUs(env jobenv.Env) bool {
	declared := s.view.Site.Declared
	unmanaged := declared != nil && !s.view.Site.Unknown && gres.Total(declared.Gres, "gpu") == 0
	hasVariable := func(index int) bool { return env.Get(vendors.Named(s.devices[index].Vendor).Variable) != "" }
	return unmanaged || s.view.Partial || slices.ContainsFunc(s.gpus, hasVariable)
}

// visible returns those of one vendor's GPUs that its variables leave to the process.
func (s *share) visible(env jobenv.Env, v vendors.Vendor, gpus []int, given bool) []int {
	if given && s.isSlurmsChoice(env, v, gpus) {
		s.slurmChose = true
		env = s.intendedEnv(env, v, gpus)
		if !slices.ContainsFunc(v.Overlays, env.Has) {
			return gpus
		}
	}
	seen := env.Visible(s.all, v)
	return slices.DeleteFunc(gpus, func(index int) bool { return jobenv.Count(seen, s.devices[index]) == 0 })
}

// isSlurmsChoice reports whether the vendor's variable is as Slurm sets it for the GPUs.
// If its items cannot be worked out from the hardware, it stores them in s.names.
func (s *share) isSlurmsChoice(env jobenv.Env, v vendors.Vendor, gpus []int) bool {
	value := env.Get(v.Variable)
	items := strings.Split(value, ",")
	hidesSome := s.view.Partial || slices.ContainsFunc(s.all, func(g gres.GPU) bool { return g.RuntimeIndex < 0 })
	switch {
	case value == jobenv.CountTo(len(gpus)) && hidesSome, value == jobenv.Join(gpus):
		return true
	case value == jobenv.CountTo(len(gpus)):
		// Slurm counts from 0 only where it hides the other GPUs, so they must be hidden in a way that gresgen cannot detect.
	case len(items) == len(gpus) && !slices.ContainsFunc(items, func(item string) bool { return !strings.HasPrefix(item, "MIG-") }):
		// Without the hook, only Slurm's AutoDetect knows the instances' UUIDs.
	default:
		return false
	}
	for i, index := range gpus {
		s.names[index] = items[i]
	}
	return true
}

// intendedEnv returns the environment in which the runtime sees what Slurm meant it to.
// Slurm knows nothing of tiles or of GPUs that gres.conf omits, and without Flags it sets every vendor's variable.
func (s *share) intendedEnv(env jobenv.Env, v vendors.Vendor, gpus []int) jobenv.Env {
	var indexes []int
	for _, index := range gpus {
		indexes = append(indexes, s.devices[index].RuntimeIndex)
	}
	return func(name string) (string, bool) {
		switch {
		case name == v.Variable:
			return jobenv.Join(indexes), true
		case name == v.TileVariable:
			return v.WholeCards, true
		case slices.Contains(v.Overlays, name) && env.Get(name) == env.Get(v.Variable):
			return "", false
		}
		return env(name)
	}
}
