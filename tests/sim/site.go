package sim

import (
	"time"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Site writes a slurm.conf and a gres.conf to the tree, and returns what they declare for the node c1. It runs no Slurm.
func (t *Tree) Site(slurmConf, gresConf string) site.Site {
	t.t.Helper()
	t.Put("/etc/slurm/slurm.conf", "GresTypes=gpu,shard,mps\n"+slurmConf)
	t.Put("/etc/slurm/gres.conf", gresConf)
	source := site.Locate(t.Root+"/etc/slurm/slurm.conf", "c1", scontrol.Client{Timeout: time.Minute})
	declared, err := source.Learn(t.t.Context(), site.Query{FilesOnly: true})
	t.check(err)
	return declared
}
