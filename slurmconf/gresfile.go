package slurmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// GresFile is a whole gres.conf, read once to serve many nodes.
type GresFile struct {
	gresFileOrigin
	source       conftext.Source
	fragmentPath string
	// common holds the indexes of the lines that every node reads, and own those of the lines that name a node.
	common []int
	own    map[string][]int
}

type gresFileOrigin = conftext.Origin[*GresFile]

// fragmentMark stands for the fragment among the lines.
const fragmentMark = "Name=gresgen-fragment"

// ReadGresFile reads a gres.conf, which may include a fragment that differs from node to node. A missing gres.conf is an empty one.
func ReadGresFile(path, fragmentPath string) (*GresFile, error) {
	return readGresFile(path, fragmentPath, nil)
}

func readGresFile(path, fragmentPath string, substitutes map[string]string) (*GresFile, error) {
	f := &GresFile{fragmentPath: fragmentPath, own: map[string][]int{}}
	f.gresFileOrigin = conftext.NewOrigin(func(texts map[string]string) (*GresFile, error) {
		return readGresFile(path, fragmentPath, texts)
	})
	f.source.Substitutes = map[string]string{fragmentPath: fragmentMark}
	maps.Copy(f.source.Substitutes, substitutes)
	if err := f.source.Read(path); errors.Is(err, fs.ErrNotExist) {
		f.source.Files = []string{path}
	} else if err != nil {
		return nil, err
	}
	room := 16 * maxExpansion
	for i, l := range f.source.Lines {
		// A line that Slurm cannot parse concerns every node, since it is fatal to every slurmd.
		var trial source
		_, err := new(GresConf).applies(&trial, l, "")
		list, _ := ParseHostList(l.Get("nodename"))
		if err != nil || trial.Problems != nil || l.Key() != "nodename" {
			f.common = append(f.common, i)
			continue
		}
		room -= list.count()
		names, err := list.Expand()
		if err != nil || room < 0 {
			return nil, fmt.Errorf("%s: the host lists are %w of %d names a line, or %d in all", l.Position, ErrLimit, maxExpansion,
				16*maxExpansion)
		}
		for _, name := range names {
			f.own[name] = append(f.own[name], i)
		}
	}
	return f, nil
}

func (f *GresFile) linesOf(node string) []line {
	indexes := slices.Concat(f.common, f.own[node])
	slices.Sort(indexes)
	var lines []line
	for _, i := range slices.Compact(indexes) {
		l := f.source.Lines[i]
		// Each of 100,000 nodes would otherwise parse a host list that may have as many items.
		if _, common := slices.BinarySearch(f.common, i); !common && l.Pairs[0].Value != node {
			l.Pairs = slices.Clone(l.Pairs)
			l.Pairs[0].Value = node
		}
		lines = append(lines, l)
	}
	return lines
}

// For returns the file as a node with some fragment reads it.
func (f *GresFile) For(node, fragment string) (*GresConf, error) {
	s := source{conftext.Source{Substitutes: map[string]string{f.fragmentPath: fragment}}}
	s.Files, s.Problems = slices.Clone(f.source.Files), slices.Clone(f.source.Problems)
	for _, l := range f.linesOf(node) {
		if l.Text != fragmentMark {
			s.Lines = append(s.Lines, l)
		} else if err := s.Read(f.fragmentPath); err != nil {
			return nil, err
		}
	}
	return s.gresConf(node)
}

// IncludesFragment reports whether the file includes the fragment.
func (f *GresFile) IncludesFragment() bool {
	return slices.ContainsFunc(f.common, func(i int) bool { return f.source.Lines[i].Text == fragmentMark })
}

// Lines returns where each line starts, those of included files too.
func (f *GresFile) Lines() []gres.Position {
	var starts []gres.Position
	for _, l := range f.source.Lines {
		if l.Text != fragmentMark {
			starts = append(starts, l.Position)
		}
	}
	return starts
}

// Own returns the lines that name a node: what they say apart from the names, and where they stand.
func (f *GresFile) Own(node string) (says []string, starts []gres.Position) {
	for _, i := range f.own[node] {
		l := f.source.Lines[i]
		if len(l.Pairs) > 1 {
			says, starts = append(says, l.Text[l.Pairs[1].Start:]), append(starts, l.Position)
		}
	}
	return says, starts
}
