// Command gresgen finds a node's GPUs, configures them for Slurm, and takes the node out of service when one fails.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/job/child"
	"github.com/gresgen/gresgen/internal/job/usage/record"
)

// version is set by the Makefile.
var version string

// The exit codes.
const (
	exitFound     = 1 // check, doctor, verify, health or epilog found an error
	exitUsage     = 2 // wrong usage or unreadable input
	exitNoLibrary = 3
	exitFailed    = 4 // detection failed or ran out of time
	exitRefused   = 5 // prolog must fail the job
)

// exitError ends the program with a code. Any other error is a usage error.
type exitError struct {
	code int
	err  error // nil if the output has already explained the failure
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// children are the parts of the program that it runs as processes of their own, by their hidden first argument.
var children = map[string]func(args []string) error{
	gpuruntime.ChildCommand: gpuruntime.Child,
	probe.ChildCommand:      probe.Child, probe.WatchCommand: probe.WatchChild,
	record.ChildCommand: record.Child, child.WitnessCommand: child.Witness,
}

func main() {
	if len(os.Args) > 1 && children[os.Args[1]] != nil {
		if err := children[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(exitUsage)
		}
		return
	}
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, log: newLogger(stderr)}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{exitUsage, err}
	errors.As(err, &exit)
	if exit.err != nil {
		a.log.Error(exit.err)
	}
	return exit.code
}

func (a *app) rootCommand() *cobra.Command {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	root := &cobra.Command{
		Use:   "gresgen",
		Short: "Find a node's GPUs and keep Slurm right about them",
		Long: `gresgen finds a node's GPUs, writes its part of gres.conf, says what is wrong,
takes a node with a failed GPU out of service, and binds a job's ranks.

Exit status:
  0  success
  1  check, doctor, verify, health or epilog found an error; usage found no record
  2  wrong usage or unreadable input
  3  --source rsmi was given, but the library was not found
  4  detection failed or timed out
  5  prolog: the job's GPU has failed, and the job could not be requeued`,
		Example: `  gresgen detect                   what is in this node, and what to tell Slurm
  gresgen doctor                   why is this node drained?
  srun --gpus=2 gresgen verify     does a job get the right GPUs?
  srun gresgen exec -- ./app       put each rank on its GPU, cores and network card`,
		Version:           cmp.Or(version, "(devel)"),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.setUpLog() },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVar(&a.config, "config", "", "settings `FILE` (default "+config.DefaultFile+", then conf.d/*.conf beside it)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log more, such as each path tried")
	flags.StringVar(&a.logFormat, "log-format", "text", "log as `text|json`")
	addGroup(root, "For a job's user:", a.topoCommand(), a.bindCommand(), a.execCommand(), a.verifyCommand(), a.usageCommand())
	addGroup(root, "For a node's admin:", a.detectCommand(), a.doctorCommand(), a.healthCommand(), a.daemonCommand(), a.acceptCommand())
	addGroup(root, "For a cluster:", a.snapshotCommand(), a.mergeCommand(), a.checkCommand())
	addGroup(root, "Called by Slurm, through the packaged unit and scripts:", a.applyCommand(), a.prologCommand(), a.epilogCommand())
	return root
}

// The help lists each group's commands in the order in which they are used, not by alphabet.
func init() { cobra.EnableCommandSorting = false }

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
