package store

import (
	"fmt"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/text"
)

// MaxNodeMiB bounds a node's JSON. A node with 64 partitions takes 40 KiB.
const MaxNodeMiB = 8

// ReadNode reads a file with one node's JSON.
func ReadNode(path string) (*gres.Node, error) {
	file, err := text.ReadFile(path, MaxNodeMiB)
	if err != nil {
		return nil, err
	}
	n, err := gres.Decode([]byte(file.Text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}
