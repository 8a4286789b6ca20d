package conftext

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

// NoEffect is for a mistake that Slurm tolerates, or whose outcome is not certain.
const NoEffect gres.Effect = ""

// Mistake returns an error in Slurm's files. Its message ends in what Slurm does about it.
func Mistake(effect gres.Effect, code string, at gres.Position, message, remedy string) gres.Finding {
	return gres.Finding{Severity: gres.Error, Code: code, Position: at, Effect: effect,
		Message: wording.Printable(message) + consequences[effect], Remedy: remedy}
}

// WithoutEffect removes the predicted effect from a Mistake.
func WithoutEffect(f gres.Finding) gres.Finding {
	f.Message, f.Effect = strings.Replace(f.Message, consequences[f.Effect], "", 1), NoEffect
	return f
}
