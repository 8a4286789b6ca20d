package verify

import (
	"cmp"
	"context"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Verifier is one run of `gresgen verify`.
type Verifier struct {
	inspect.Inspector
	// GresConf is the file that slurmd read; "" is the one beside slurm.conf.
	GresConf string
	Dir      stored.Dir
	Runtime  Runtime
	jobenv.Task
}

// Run judges the job that this process is in.
func (v Verifier) Run(ctx context.Context) (inspect.View, Result, error) {
	if !v.InJob() {
		return inspect.View{}, Result{}, inspect.InputError{Err: ErrNoJob}
	}
	if host, isHost := v.Machine.Files.FS.(sysfs.Host); isHost {
		host.OpenDevices = true
		v.Machine.Files.FS = host
	}
	published := v.Dir.Node(nil)
	v.Options.Previous = published
	view, err := v.Look(ctx, inspect.Request{
		Hardware: detect.Extent{SkipConfirmation: true}, Slurm: site.Query{FilesOnly: true}, AllowIndexShift: true,
	})
	if err != nil {
		return view, Result{}, err
	}
	records, err := listed.Records(v.Env, view, v.GresConf, v.Dir)
	if err != nil {
		return view, Result{}, inspect.InputError{Err: err}
	}
	t := Task{Env: v.Env, Node: view.Node, Layout: view.Layout, Confined: view.Partial,
		Published: cmp.Or(published, &gres.Node{}), Listed: records, Runtime: v.Runtime}
	t.CPUs, _ = v.Processes.Affinity(process.Self) // Without the CPUs, the cores are not checked.
	t.Rank, err = v.Rank()
	if err != nil {
		t.Rank = jobenv.Rank{Count: 1} // The GPUs can be verified all the same.
	}
	if v.Options.Source == detect.Kernel {
		t.Runtime.Start = nil
	}
	result, err := Job(t)
	if err != nil {
		return view, result, inspect.InputError{Err: err}
	}
	return view, result, nil
}
