package check

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/slurmconf"
)

// Draining is what gresgen's settings allow it to do to a node.
type Draining struct{ Drain, Undrain bool }

// PowerSaving reports settings by which Slurm would power down one of some nodes once gresgen has drained it.
func PowerSaving(conf site.Settings, nodes []string, release gres.Release, d Draining) []gres.Finding {
	// Before 23.02, Slurm does not know SuspendExcStates, and does not start with it.
	hasStates := release == "" || release >= "23.02"
	states := conf.Get("suspendexcstates")
	if !d.Drain || hasStates && states.Has("drain") {
		return nil
	}
	suspendTime, powersDown := anySuspendTime(conf, nodes)
	f := gres.Finding{Severity: gres.Warning, Code: codes.PowerSaving, Position: suspendTime.Position}
	switch {
	case !powersDown:
		return nil
	case conf.Get("slurmctldparameters").Has("idle_on_node_suspend"):
		f.Message = "Slurm will power down a node that gresgen has drained, clear the drain (idle_on_node_suspend), " +
			"and wake the node for the next job"
	case d.Undrain:
		f.Message = "Slurm will power down a node that gresgen has drained, and never wake it, so it cannot return to service"
	default:
		return nil
	}
	if hasStates {
		f.Remedy = addItem("SuspendExcStates", states, "DRAIN")
	} else {
		f.Remedy = addItem("SuspendExcNodes", conf.Get("suspendexcnodes"), slurmconf.Fold(nodes)) +
			"; from Slurm 23.02, SuspendExcStates=DRAIN spares only the drained nodes"
	}
	return []gres.Finding{f}
}

// anySuspendTime looks at nodes spread over a long list, since each costs a walk through slurm.conf.
func anySuspendTime(conf site.Settings, nodes []string) (site.Setting, bool) {
	const most = 64
	for group := range slices.Chunk(nodes, len(nodes)/most+1) {
		if suspendTime, powersDown := conf.SuspendTime(group[0]); powersDown {
			return suspendTime, true
		}
	}
	return site.Setting{}, false
}

func addItem(key string, present site.Setting, item string) string {
	if present.Value == "" {
		return "add to slurm.conf: " + key + "=" + item
	}
	return "change " + present.String() + " to: " + key + "=" + strings.TrimSuffix(present.Value, ",") + "," + item
}
