// Command hardware compares what gresgen finds on this machine with nvidia-smi or amd-smi, saves a snapshot without ids,
// and copies to each GPU with CUDA or HIP. With -runtime in place of the snapshot's file, it only copies.
// It needs neither root nor Slurm, and writes only the file that it is given.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// tool is a vendor's own program.
type tool struct {
	name   string
	vendor gres.Vendor
	read   func(ask func(args ...string) (string, error)) ([]facts, error)
}

var tools = []tool{{"nvidia-smi", gres.NVIDIA, readNVIDIA}, {"amd-smi", gres.AMD, readAMD}}

func main() {
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == probe.ChildCommand:
		err = probe.Child(os.Args[2:])
	case len(os.Args) > 1 && os.Args[1] == gpuruntime.ChildCommand:
		err = gpuruntime.Child(os.Args[2:])
	case len(os.Args) == 2 && os.Args[1] == "-runtime":
		err = testRuntime()
	case len(os.Args) == 2:
		err = errors.Join(run(os.Args[1]), testRuntime())
	default:
		err = errors.New("name the file for the snapshot")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var (
	machine = detect.Machine{Files: &sysfs.Guard{FS: sysfs.Host{}, Patience: 10 * time.Second}, Libraries: &probe.Children{}}
	options = detect.Options{Source: detect.Auto, LibraryTimeout: time.Minute, Policy: gres.Policy{Vendor: "all"}}
)

func run(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	snap, result, detectErr := snapshot.Capture(ctx, machine, options)
	for _, f := range result.Node.Findings {
		fmt.Printf("%s: %s [%s]\n", f.Severity, f.Summary(), f.Code)
	}
	snap.Name = "c1"
	if err := os.WriteFile(path, []byte(withoutIDs(snap.String())), 0o644); err != nil {
		return err
	}
	fmt.Println("saved a snapshot without ids as", path)
	readings, err := detect.ReadVitals(ctx, machine, result)
	if err := errors.Join(detectErr, err); err != nil {
		return err
	}
	compared, differences := 0, 0
	for _, t := range tools {
		ours := ourFacts(result.Node, readings, t.vendor)
		if len(ours) == 0 {
			continue
		}
		theirs, err := t.read(func(args ...string) (string, error) {
			out, err := exec.CommandContext(ctx, t.name, args...).Output()
			return string(out), err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		r := compare(ours, theirs)
		fmt.Print(r.text(t.name))
		compared, differences = compared+len(ours), differences+len(r.differences)
	}
	switch {
	case compared == 0:
		return errors.New("found no AMD or NVIDIA GPU to compare")
	case differences > 0:
		return fmt.Errorf("differences: %d", differences)
	}
	return nil
}
