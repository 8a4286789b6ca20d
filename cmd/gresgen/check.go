package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/render"
	"github.com/gresgen/gresgen/slurmconf"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Tell whether Slurm will accept a configuration on this hardware, and run jobs rightly",
		Example: `  gresgen check
  gresgen check --gres-conf new-gres.conf
  gresgen check --from c1.snapshot --slurm-conf /etc/slurm/slurm.conf`,
	}
	format := formatFlag(cmd, "json")
	gresConf := cmd.Flags().String("gres-conf", "", "the `FILE` to check (default: gres.conf beside slurm.conf)")
	addSettingFlags(cmd, "dir")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		name, findings, err := a.check(ctx, s, *gresConf)
		if err != nil {
			return err
		}
		if format.value == "json" {
			return verdict(findings, printJSON(a, struct {
				header
				Findings []gres.Finding `json:"findings"`
			}{newHeader("check", name), orEmpty(findings)}))
		}
		return verdict(findings, a.print(a.style().Findings(findings, "")+fmt.Sprintf("%s: %s\n", name, render.Tally(findings))))
	})
}

// useSlurmFiles has a live session read Slurm's files, be they only a configless slurmd's cache, whatever follow_slurm says.
func (a *app) useSlurmFiles(s *session) {
	if slurm := s.slurm(); a.from == "" && slurm.Files() != "" {
		s.Learn = slurm.ReadFiles
	} else if a.from == "" {
		s.Learn = slurm.Learn
	}
}

func (a *app) check(ctx context.Context, s session, gresConf string) (node string, findings []gres.Finding, err error) {
	a.useSlurmFiles(&s)
	s.Inspector.Options.NoWitness, s.Inspector.Options.Policy.ForceExclude = true, true
	view, err := s.Look(ctx)
	if err != nil {
		a.logView(view)
		return "", nil, withExitCode(err)
	}
	if i := slices.IndexFunc(view.Site.Findings, func(f gres.Finding) bool { return f.Code == "slurm-unreachable" }); i >= 0 && s.slurm().Files() != "" {
		return "", nil, errors.New(view.Site.Findings[i].Message)
	}
	var substitutes map[string]string
	if a.from != "" { // This machine's fragment is not the snapshot's.
		substitutes = map[string]string{s.fragment(): slurmconf.Fragment(view.Node)}
	}
	conf, err := view.GresConf(gresConf, substitutes)
	if err != nil {
		return "", nil, err
	}
	findings, err = s.Check(ctx, view, conf)
	if err != nil {
		return "", nil, withExitCode(err)
	}
	// What is wrong with the hardware explains a count that is too low. Whether indexes shift depends on the file, not on our choice.
	hardware := slices.DeleteFunc(view.Hardware, func(f gres.Finding) bool {
		return f.Severity == gres.Info || slices.Contains([]string{"index-shift", "integrated", "other-vendor"}, f.Code)
	})
	if view.Site.Config == nil && (view.Site.Declared == nil || !view.Site.Declared.Listed) {
		hardware = append(hardware, gres.Finding{Severity: gres.Warning, Code: "no-slurm", Message: "without slurm.conf, Gres= and the declared sockets are unchecked", Remedy: "name it with --slurm-conf"})
	}
	return view.Node.Name, append(hardware, findings...), nil
}
