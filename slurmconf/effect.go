package slurmconf

import (
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// consequences end the message of a finding with an effect, so that the words and the field cannot disagree.
var consequences = map[gres.Effect]string{
	gres.SlurmdDies:     ", so slurmd dies",
	gres.ControllerDies: ", so slurmctld dies",
	gres.NodeInvalid:    ", so the node is invalid",
}

// noEffect is for a mistake that Slurm lives with, or whose outcome is not certain.
const noEffect gres.Effect = ""

func mistake(effect gres.Effect, code string, pos gres.Position, message, remedy string) gres.Finding {
	return gres.Finding{Severity: gres.Error, Code: code, Position: pos, Effect: effect,
		Message: wording.Printable(message) + consequences[effect], Remedy: remedy}
}

func withoutEffect(f gres.Finding) gres.Finding {
	f.Message, f.Effect = strings.Replace(f.Message, consequences[f.Effect], "", 1), noEffect
	return f
}

func isFatal(f gres.Finding) bool {
	return f.Effect == gres.SlurmdDies || f.Effect == gres.ControllerDies
}

// weight puts a finding before those that may only follow from it.
func weight(f gres.Finding) int {
	switch {
	case isFatal(f):
		return 0
	case f.Effect == gres.NodeInvalid:
		return 1
	case f.Severity == gres.Error:
		return 2
	}
	return 3
}
