package bind

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
)

const markVariable = "GRESGEN_BOUND"

// Mark is what exec leaves in the environment. It keeps a second exec from dividing the rank's cores again,
// or from mistaking the first one's variables for the user's.
type Mark struct {
	// Launch identifies the process: its job, step, launcher and rank.
	Launch      string
	Rank, Ranks int
	// CPUs are those of all the ranks together, and GPUs this rank's own.
	CPUs            string
	GPUs            []int
	Options         plan.Options `json:",omitzero"`
	AllGPUs, OpenMP bool         `json:",omitzero"`
	CardsNamed      bool         `json:",omitzero"`
	// Set holds the variables that exec has set, and Replaced the values that some had before.
	Set, Replaced map[string]string `json:",omitempty"`
}

// ReadMark returns the mark of an earlier exec, or the zero one.
func ReadMark(env jobenv.Env) Mark {
	var m Mark
	if value := env.Get(markVariable); value == "" || json.Unmarshal([]byte(value), &m) != nil {
		return Mark{}
	}
	return m
}

func launch(env jobenv.Env) string {
	rank, _ := env.Rank() // Invalid launcher variables count as no launcher.
	return fmt.Sprintf("%s.%s %s %d/%d", env.Get("SLURM_JOB_ID"), env.Get("SLURM_STEP_ID"), rank.Launcher, rank.Index, rank.Count)
}

// isOf reports whether the mark was made for this rank, rather than inherited from a bound process that launched it.
func (m Mark) isOf(env jobenv.Env) bool { return m.Launch == launch(env) }

// OwnGPUs returns the GPUs that exec has planned for this process, or nil if it has not bound it.
func OwnGPUs(env jobenv.Env) []int {
	if m := ReadMark(env); m.isOf(env) {
		return m.GPUs
	}
	return nil
}

// addTo completes the mark with the changes, and adds it to them.
func (m Mark) addTo(v variables) {
	m.Launch, m.Set, m.Replaced = launch(v.env), maps.Clone(v.changes), map[string]string{}
	for name := range m.Set {
		if value, isSet := v.env(name); isSet {
			m.Replaced[name] = value
		}
	}
	text, _ := json.Marshal(m) // A Mark always encodes.
	v.changes[markVariable] = string(text)
}

// undo restores the variables that the earlier exec set and that nobody has changed since.
// Ranks that were launched from a bound process must stay on its GPUs, so the GPU variables are restored only with gpusToo.
func (m Mark) undo(env jobenv.Env, gpusToo bool) Move {
	move := Move{Set: map[string]string{}}
	for name, value := range m.Set {
		choosesGPUs := slices.ContainsFunc(vendors.All, func(v vendors.Vendor) bool {
			return slices.Contains(v.Variables(), name) || name == v.TileVariable || name == v.OrderVariable
		})
		switch before, wasSet := m.Replaced[name]; {
		case env.Get(name) != value || choosesGPUs && !gpusToo:
		case wasSet:
			move.Set[name] = before
		default:
			move.Unset = append(move.Unset, name)
		}
	}
	return move
}
