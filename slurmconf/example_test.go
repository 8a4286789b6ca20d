package slurmconf_test

import (
	"fmt"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/slurmconf"
)

func exampleNode() *gres.Node {
	n := gres.New("c1")
	n.GPUs = []gres.GPU{{Vendor: gres.NVIDIA, PCI: "0000:17:00.0", Model: "a100", Files: []string{"/dev/nvidia0"}}}
	n.Follow(nil, gres.Policy{})
	return n
}

func ExampleFragment() {
	fmt.Print(slurmconf.Fragment(exampleNode()))
	// Output:
	// # Written by gresgen. Edits are lost when slurmd starts.
	// NodeName=c1 AutoDetect=off
	// Name=gpu Type=a100 File=/dev/nvidia0 Flags=nvidia_gpu_env
}

func ExampleCheck() {
	line := slurmconf.Record{Name: "gpu", Files: []string{"/dev/nvidia0"}, Flags: "nvidia_gpu_env"}
	twice := &slurmconf.GresConf{Records: []slurmconf.Record{line, line}}
	for _, setup := range []slurmconf.Setup{{}, {GresConf: twice}} {
		for _, f := range slurmconf.Check(exampleNode(), setup) {
			fmt.Printf("%s %q\n", f.Code, f.Effect)
		}
	}
	// Output:
	// gpu-unlisted ""
	// file-twice "slurmd-dies"
}

func ExampleFold() {
	fmt.Println(slurmconf.Fold([]string{"g03", "g01", "g02", "login"}))
	// Output: g[01-03],login
}
