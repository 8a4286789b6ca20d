package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/bind"
	"github.com/gresgen/gresgen/internal/process"
)

// exec's own exit codes, which are those of a shell.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// The command must replace the first thread, which alone has what a launcher sets for it, such as the signal at its parent's death.
func init() {
	if slices.Contains(os.Args, "exec") {
		runtime.LockOSThread()
	}
}

func (a *app) execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run one rank of a job on its GPU, cores and network card",
		Long: `Bind this process as ` + "`gresgen bind`" + ` plans it, and become the command.
If no plan can be made, say why and run the command unbound. With -v, print where the rank is.`,
		Example: `  srun gresgen exec -- ./app
  mpirun gresgen exec -v -- ./app
  torchrun --nproc-per-node=8 --no-python gresgen exec --all-gpus -- python train.py`,
	}
	binder := addPlanFlags(cmd, "there are `N` ranks on the node (default: what the launcher says)")
	rank := -1
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.Func("rank", "this is rank `N` on the node (default: what the launcher says)", countFlag(&rank, 0))
	allGPUs := flags.Bool("all-gpus", false, "keep all of the job's GPUs visible, for programs that choose one by their local rank")
	strict := flags.Bool("strict", false, "exit with 4 if no plan can be made, rather than run the command unbound")
	addSettingFlags(cmd, "timeout")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name a command, as in `gresgen exec -- ./app`")
		}
		s, err := a.readWithFlags(cmd) // A slip in the admin's settings must not stop a job.
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(s.timeout, defaultTimeout))
		defer cancel()
		switch err := a.takePlace(ctx, s.binder(*binder), rank, *allGPUs); {
		case err != nil && *strict:
			return exitError{exitFailed, fmt.Errorf("cannot bind: %w", err)}
		case err != nil:
			a.log.Warnf("running %s unbound: %v", args[0], err)
		}
		return become(args)
	}
	return cmd
}

// takePlace changes nothing if it fails.
func (a *app) takePlace(ctx context.Context, b bind.Binder, rank int, allGPUs bool) error {
	own, err := b.Own(ctx, rank)
	if err == nil {
		err = process.Pin(own.CPUs())
	}
	if err != nil {
		return err
	}
	for name, value := range own.Variables(b.Env, allGPUs) {
		_ = os.Setenv(name, value) // It refuses only a NUL, which none of these has.
	}
	a.logFindings(own.Findings...)
	a.log.Info(own.Line())
	return nil
}

// become returns only if the command cannot be started.
func become(args []string) error {
	path, err := exec.LookPath(args[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // The user's PATH holds, as it does in a shell.
		err = fmt.Errorf("%s: %w", args[0], syscall.Exec(path, args, os.Environ()))
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{exitNotFound, err}
	}
	return exitError{exitCannotRun, err}
}
