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

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/child"
)

// exec's own exit codes, which are those of a shell.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// execve must be called on the main thread: only that one has the launcher's per-thread settings, such as the parent-death signal.
func init() {
	if slices.Contains(os.Args, "exec") {
		runtime.LockOSThread()
	}
}

func (a *app) execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "To launch: run each rank on its own GPU, cores and network card",
		Long: `Bind this process as ` + "`gresgen bind`" + ` plans it, then run the command in its place.
If no plan can be made, say why and run the command unbound. With -v, print where the rank is.`,
		Example: `  srun gresgen exec -- ./app
  mpirun gresgen exec -v --openmp -- ./app
  torchrun --nproc-per-node=8 --no-python gresgen exec --all-gpus -- python train.py`,
	}
	binder := addPlanFlags(cmd, "there are `N` ranks on the node (default: what the launcher says)")
	execFlags := bind.ExecFlags{Rank: -1}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.Func("rank", "this is rank `N` on the node (default: what the launcher says)", countFlag(&execFlags.Rank, 0))
	flags.BoolVar(&execFlags.AllGPUs, "all-gpus", false,
		"keep all of the job's GPUs visible, for programs that choose one by their local rank")
	flags.BoolVar(&execFlags.OpenMP, "openmp", false,
		"pin each OpenMP thread to a core; not for Python, whose child processes would all share one core")
	strict := flags.Bool("strict", false, "exit with 4 if no plan can be made, rather than run the command unbound")
	addSettingFlags(cmd, "timeout")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name a command, as in `gresgen exec -- ./app`")
		}
		s, err := a.readWithFlags(cmd) // A mistake in the admin's settings must not stop a job.
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), s.Deadline())
		defer cancel()
		execFlags.Rebind = slices.ContainsFunc(rebindingFlags, flags.Changed)
		switch err := a.bindSelf(ctx, s.Binder(*binder), execFlags); {
		case err != nil && *strict:
			return exitError{exitFailed, fmt.Errorf("cannot bind: %w", err)}
		case err != nil:
			a.log.Warnf("running %s unbound: %v", args[0], err)
		}
		return startProgram(args, child.Exec)
	}
	return cmd
}

// rebindingFlags can change the binding of a rank that is bound already.
var rebindingFlags = []string{"cpus", "gpus", "reserve-cores", "threads-per-core", "all-cores", "network-cards", "all-gpus", "openmp"}

// bindSelf pins this process and sets its variables. It changes nothing if it fails.
func (a *app) bindSelf(ctx context.Context, b bind.Binder, flags bind.ExecFlags) error {
	move, err := b.Move(ctx, flags)
	if err == nil && move.CPUs != nil {
		err = process.Pin(move.CPUs)
	}
	if err != nil {
		return err
	}
	for _, name := range move.Unset {
		_ = os.Unsetenv(name)
	}
	for name, value := range move.Set {
		_ = os.Setenv(name, value) // Setenv fails only on a NUL, which none of these has.
	}
	a.logFindings(move.Findings...)
	a.log.Info(move.Line)
	return nil
}

// startProgram finds a command's program and starts it. A failure has the exit code that a shell would give.
func startProgram(args []string, start func(path string, args []string) error) error {
	path, err := exec.LookPath(args[0])
	if errors.Is(err, exec.ErrNotFound) { // Like srun, look in the working folder last.
		path = "./" + args[0]
	} else if err != nil && !errors.Is(err, exec.ErrDot) {
		path = args[0] // The kernel gives the reason.
	}
	err = start(path, args)
	if errors.Is(err, syscall.ENOEXEC) { // Like env, take a file without #! for a shell script.
		err = start("/bin/sh", slices.Concat([]string{"/bin/sh", "--", path}, args[1:]))
	}
	if err == nil {
		return nil
	}
	err = cmp.Or(errors.Unwrap(err), err) // The message has the name already.
	if errors.Is(err, fs.ErrNotExist) {
		return exitError{exitNotFound, fmt.Errorf("%s: %w", args[0], err)}
	}
	return exitError{exitCannotRun, fmt.Errorf("%s: %w", args[0], err)}
}
