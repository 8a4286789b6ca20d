package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/wording"
)

// testRuntime runs the test that a node has to pass before it returns to service.
func testRuntime() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	result, err := detect.Run(ctx, machine, options)
	if err != nil {
		return err
	}
	began := time.Now()
	findings := gpuruntime.TestNode(ctx, result.Node, gpuruntime.Patience{Start: time.Minute, Copy: time.Minute})
	for _, f := range findings {
		fmt.Println(f)
	}
	if gres.HasError(findings) {
		return errors.New("the runtime's test has failed")
	}
	fmt.Printf("the runtime's test of %s took %s\n", wording.Count(len(result.Node.GPUs), "GPU"), time.Since(began).Round(time.Millisecond))
	return nil
}
