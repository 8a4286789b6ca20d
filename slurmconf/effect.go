package slurmconf

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const noEffect = conftext.NoEffect

func isFatal(f gres.Finding) bool {
	return f.Effect == gres.SlurmdDies || f.Effect == gres.ControllerDies
}

// weight sorts the most severe findings first, since the others may be mere consequences of them.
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
