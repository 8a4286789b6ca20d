package gres_test

import (
	"fmt"
	"log"

	"github.com/gresgen/gresgen/gres"
)

// Two MI250X dies are fitted to a site that calls them MI250.
func Example() {
	var found []gres.GPU
	for i, address := range []string{"0000:c1:00.0", "0000:c6:00.0"} {
		g := gres.GPU{Vendor: gres.AMD, PCI: address, DeviceID: "7408", RuntimeIndex: i,
			Files: []string{fmt.Sprint("/dev/dri/renderD", 128+i)}}
		g.Identify(0)
		found = append(found, g)
	}
	n := gres.New("c1")
	if err := n.Select(found, gres.Policy{}); err != nil {
		log.Fatal(err)
	}
	n.Follow(&gres.Declared{Gres: []gres.Resource{{Name: "gpu", Type: "MI250", Count: 2}}}, gres.Policy{})
	fmt.Println(n.GPUs[0].Model, gres.Resources(n.Slurm.Gres))
	// Output: mi250x gpu:MI250:2
}

func ExampleNode_Select() {
	found := []gres.GPU{{Vendor: gres.NVIDIA, PCI: "0000:17:00.0"}, {Vendor: gres.NVIDIA, PCI: "0000:65:00.0", RuntimeIndex: 1}}
	n := gres.New("c1")
	for _, policy := range []gres.Policy{{Exclude: []string{"65:00.0"}}, {}} {
		err := n.Select(found, policy)
		fmt.Println(len(n.GPUs), len(n.LeftOut), n.Findings, err)
	}
	// Output:
	// 1 1 [info: 0000:65:00.0: left out by the exclude setting [excluded]] <nil>
	// 2 0 [] <nil>
}

func ExampleParseRelease() {
	release, err := gres.ParseRelease("slurm 24.11.5")
	fmt.Println(release, release.SortsLinksBackwards(), err)
	// Output: 24.11 true <nil>
}
