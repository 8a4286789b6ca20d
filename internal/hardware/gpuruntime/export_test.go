package gpuruntime

import (
	"context"

	"github.com/gresgen/gresgen/gres"
)

// RunNodeTest is TestNode with a stand-in, on a node that has no /dev/nvidia-uvm.
func RunNodeTest(ctx context.Context, node *gres.Node, start Starter, sandboxed bool) []gres.Finding {
	t := nodeTest{start: start, env: []string{"HIP_VISIBLE_DEVICES=7"}, sandboxed: sandboxed, hasUVM: func() bool { return false }}
	return t.run(ctx, node)
}
