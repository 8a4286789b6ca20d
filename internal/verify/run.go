package verify

import (
	"context"

	"github.com/gresgen/gresgen/internal/check"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/job"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/sysfs"
	"github.com/gresgen/gresgen/slurmconf"
)

// Verifier is one run of `gresgen verify`.
type Verifier struct {
	inspect.Inspector
	// GresConf is the file that slurmd read; "" is the one beside slurm.conf.
	GresConf string
	Dir      rundir.Dir
	Env      job.Env
}

// Run judges the job that this process is in.
func (v Verifier) Run(ctx context.Context) (inspect.View, Result, error) {
	if !site.InJob() && v.Env.Get("SLURM_STEP_GPUS")+v.Env.Get("SLURM_JOB_GPUS") == "" {
		return inspect.View{}, Result{}, inspect.InputError{Err: ErrNoJob}
	}
	v.Machine.Files.FS = sysfs.Host{OpenDevices: true}
	view, err := v.Look(ctx, inspect.InJob)
	if err != nil {
		return view, Result{}, err
	}
	listed, err := v.listedGPUs(view)
	if err != nil {
		return view, Result{}, inspect.InputError{Err: err}
	}
	result, err := Job(v.Env, view.Node, listed)
	if err != nil {
		return view, result, inspect.InputError{Err: err}
	}
	return view, result, nil
}

// listedGPUs returns the GPUs in Slurm's order: from gres.conf, else the fragment, else the hardware as AutoDetect would.
func (v Verifier) listedGPUs(view inspect.View) ([]slurmconf.Record, error) {
	conf, err := check.GresConf(view, v.GresConf, nil)
	if v.GresConf != "" && err != nil {
		return nil, err
	}
	if err != nil {
		conf, err = check.GresConf(view, v.Dir.Fragment(), nil)
	}
	if err == nil && len(conf.GPUs(nil)) > 0 {
		return conf.GPUs(view.Node.Declared), nil
	}
	return Presumed(v.Env, view.Node, view.Partial), nil
}
