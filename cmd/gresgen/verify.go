package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/sysfs"
	"github.com/gresgen/gresgen/internal/verify"
	"github.com/gresgen/gresgen/slurmconf"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Inside a job: are the GPUs that the runtime will use those that the job was given?",
		Example: "  srun --gpus=2 gresgen verify",
	}
	format := formatFlag(cmd, "json")
	gresConf := cmd.Flags().String("gres-conf", "", "the `FILE` that slurmd read (default: gres.conf beside slurm.conf, else the fragment)")
	addSettingFlags(cmd, "dir")
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		if !site.InJob() && os.Getenv("SLURM_STEP_GPUS")+os.Getenv("SLURM_JOB_GPUS") == "" {
			return verify.ErrNoJob
		}
		// The files will do: a job of a thousand tasks must not flood the controller.
		slurm := s.slurm()
		slurm.Name = cmp.Or(s.nodeName, os.Getenv("SLURMD_NODENAME"), slurm.Name)
		s.Learn, s.Machine.Files.FS = slurm.ReadFiles, sysfs.Host{OpenDevices: true}
		o := &s.Inspector.Options
		o.GPUsOnly, o.NoWitness, o.Policy.ForceExclude = true, true, true
		view, err := s.Look(ctx)
		if err != nil {
			a.logView(view)
			return withExitCode(err)
		}
		listed, err := listedGPUs(view, *gresConf, s.fragment())
		if err != nil {
			return err
		}
		result, err := verify.Job(os.LookupEnv, view.Node, listed)
		if err != nil {
			return err
		}
		if format.value == "json" {
			return verdict(result.Findings, printJSON(a, struct {
				header
				verify.Result
			}{newHeader("verify", view.Node.Name), result}))
		}
		return verdict(result.Findings, a.print(a.style().Job(view.Node.Name, result)))
	})
}

// listedGPUs returns the GPUs in Slurm's order: from gres.conf, else the fragment, else the hardware as AutoDetect would.
func listedGPUs(view inspect.View, named, fragment string) ([]slurmconf.Record, error) {
	conf, err := view.GresConf(named, nil)
	if named != "" && err != nil {
		return nil, err
	}
	if err != nil {
		conf, err = view.GresConf(fragment, nil)
	}
	if err == nil && len(conf.GPUs(nil)) > 0 {
		return conf.GPUs(view.Node.Declared), nil
	}
	return verify.Presumed(os.LookupEnv, view.Node, view.Partial), nil
}
