package gres

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	jsonFormat  = "gresgen-node"
	jsonVersion = 1

	maxWord = 128
	maxGPUs = 1024 // Slurm's limit for one GRES
)

// ErrNotNode means JSON of some other kind.
var ErrNotNode = errors.New("not a gresgen node record")

// Decode reads a node's JSON of this or any earlier release. Fields that it does not know are ignored.
// It refuses values that would not stay a single word in a configuration file.
func Decode(data []byte) (*Node, error) {
	var n Node
	err := json.Unmarshal(data, &n)
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("byte %d: %w", syntax.Offset, err)
	case n.Format != jsonFormat:
		return nil, ErrNotNode
	case n.Version > jsonVersion || n.Version < 1 && err == nil:
		return nil, fmt.Errorf("the node record has version %d, but this gresgen reads only up to version %d", n.Version, jsonVersion)
	case err != nil:
		return nil, err
	}
	if err := n.validate(); err != nil {
		return nil, err
	}
	return &n, nil
}

func (n *Node) validate() error {
	if !IsNodeName(n.Name) {
		return fmt.Errorf("%.60q is not a valid node name", n.Name)
	}
	if release, _ := ParseRelease(string(n.SlurmRelease)); release != n.SlurmRelease {
		return fmt.Errorf("%.40q is not a Slurm release", n.SlurmRelease)
	}
	if len(n.GPUs) > maxGPUs || len(n.LeftOut)+len(n.Missing) > maxGPUs {
		return fmt.Errorf("more than %d GPUs", maxGPUs)
	}
	words := slices.Clone(n.Slurm.Features)
	for _, r := range n.Slurm.Gres {
		words = append(words, r.Name+r.Type)
	}
	for i, g := range n.GPUs {
		if len(g.Files) == 0 || g.Links != nil && len(g.Links) != len(n.GPUs) || strings.Trim(g.Cores, "0123456789,-") != "" {
			return fmt.Errorf("GPU %d has no device file, or wrong Links or Cores", i)
		}
		words = append(append(words, g.Type, string(g.Vendor), g.DefaultType()+g.Arch), g.Files...)
		if g.Partition != nil {
			words = append(words, g.Partition.Mode+g.Partition.MemoryMode)
		}
	}
	if i := slices.IndexFunc(words, func(word string) bool { return !IsWord(word) }); i >= 0 {
		return fmt.Errorf("%.60q cannot be used in a Slurm file", words[i])
	}
	return nil
}

// IsWord reports whether s is safe as a type, feature or file in Slurm's files and in slurmd.env.
func IsWord(s string) bool { return consistsOf(s, "_.-+/()") }

// IsNodeName reports whether s names exactly one node.
func IsNodeName(s string) bool {
	return consistsOf(s, "_.-") && s[0] != '-' && !strings.EqualFold(s, "all") && !strings.EqualFold(s, "default")
}

func consistsOf(s, punctuation string) bool {
	return s != "" && len(s) <= maxWord &&
		!strings.ContainsFunc(s, func(r rune) bool { return !isAlnum(r) && !strings.ContainsRune(punctuation, r) })
}

func isAlnum(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
