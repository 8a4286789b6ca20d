// Package fleet checks a site's slurm.conf and gres.conf against many nodes' answers.
package fleet

import (
	"cmp"
	"os"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// Site is a site's files, read once.
type Site struct {
	// Config and Declared are nil if there is only a gres.conf.
	Config   *slurmconf.Config
	Declared map[string]*gres.Declared
	// Gres is nil if only slurm.conf is judged.
	Gres *slurmconf.GresFile
	// SlurmPath is where slurm.conf is, and GresPath where gres.conf is or would be. Fragment is where the hook writes.
	SlurmPath, GresPath, Fragment string
	Policy                        gres.Policy
	// Constrains is set under ConstrainDevices=yes.
	Constrains bool
}

// Open reads the files. Either path may be "", and gresConf then stands beside slurmConf.
func Open(slurmConf, gresConf, fragment string, p gres.Policy) (*Site, error) {
	s := &Site{GresPath: gresConf, Fragment: fragment, Policy: p}
	var err error
	switch {
	case gresConf != "":
		_, err = os.Stat(gresConf) // A file may be missing only if the user did not name it.
	case slurmConf == "":
		err = check.ErrNoGresConf
	}
	if err == nil && slurmConf != "" {
		err = s.readConfig(slurmConf)
	}
	if err != nil {
		return nil, err
	}
	s.Gres, err = slurmconf.ReadGresFile(s.GresPath, fragment)
	return s, err
}

// OpenSlurmConf reads slurm.conf alone.
func OpenSlurmConf(path string, p gres.Policy) (*Site, error) {
	s := &Site{Policy: p}
	return s, s.readConfig(path)
}

func (s *Site) readConfig(path string) (err error) {
	s.Config, err = slurmconf.ReadConfig(path)
	if err != nil {
		return err
	}
	s.SlurmPath, s.GresPath = path, cmp.Or(s.GresPath, s.Config.Beside("gres.conf"))
	s.Declared, err = s.Config.Nodes()
	if err != nil {
		return err
	}
	s.Constrains, err = s.Config.ConstrainsDevices()
	return err
}

// With returns the site as it would be if some of its files had other texts. It needs both slurm.conf and gres.conf.
func (s *Site) With(texts map[string]string) (*Site, error) {
	edited := *s
	var err error
	edited.Config, err = conftext.Reread(s.Config, texts)
	if err != nil {
		return nil, err
	}
	edited.Declared, err = edited.Config.Nodes()
	if err != nil {
		return nil, err
	}
	edited.Gres, err = conftext.Reread(s.Gres, texts)
	return &edited, err
}

// Follow returns a copy of a node, as its hook would make it under a declaration.
func (s *Site) Follow(answer *gres.Node, declared *gres.Declared) *gres.Node {
	n := *answer
	n.GPUs, n.Findings = slices.Clone(n.GPUs), hardwareFindings(answer)
	n.Follow(declared, s.Policy)
	return &n
}

// hardwareFindings leaves out the findings about libraries, which Slurm's files do not depend on,
// and about the node's own copy of those files.
func hardwareFindings(n *gres.Node) []gres.Finding {
	steps := []codes.Step{codes.StepBus, codes.StepDriver, codes.StepKFD, codes.StepDeviceFiles, codes.StepGPUs}
	return slices.DeleteFunc(slices.Clone(n.Findings), func(f gres.Finding) bool {
		return !slices.Contains(steps, codes.Table[f.Code].Step)
	})
}

// ownLines returns where the lines stand that name a node, and what they say apart from the names.
func (s *Site) ownLines(node string) (says []string, starts []gres.Position) {
	if s.Config != nil {
		says, starts = s.Config.Own(node)
	}
	if s.Gres == nil {
		return says, starts
	}
	more, places := s.Gres.Own(node)
	return slices.Concat(says, []string{"gres.conf"}, more), append(starts, places...)
}
