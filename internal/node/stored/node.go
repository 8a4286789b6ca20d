package stored

import (
	"fmt"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

// NodeCache keeps the daemon from decoding an unchanged file again, which would cost a third of a pass.
type NodeCache struct {
	text string
	node *gres.Node
}

// readNode reads a file with one node's JSON. The cache may be nil; if it is not, the caller must not change the node.
func readNode(path string, cache *NodeCache) (*gres.Node, error) {
	file, err := fileio.Read(path, fileio.MaxNodeMiB)
	if err != nil {
		return nil, err
	}
	n, err := cache.decode(file.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

func (c *NodeCache) decode(text string) (*gres.Node, error) {
	if c != nil && c.node != nil && c.text == text {
		return c.node, nil
	}
	n, err := gres.Decode([]byte(text))
	if c != nil && err == nil {
		*c = NodeCache{text, n}
	}
	return n, err
}
