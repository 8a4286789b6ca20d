package conftext

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
)

const (
	maxTotalMiB     = 16 // a file and all that it includes
	maxLineBytes    = 1 << 20
	maxIncludeDepth = 16
	maxFiles        = 4096
	maxPairs        = 1 << 20
	maxProblems     = 100
)

// ErrLimit marks input that is refused for its size or nesting.
var ErrLimit = errors.New("past the limit")

// Source is a file with its includes resolved.
type Source struct {
	// Substitutes maps paths to text that is read in place of those files.
	Substitutes map[string]string
	// Cluster is the ClusterName so far, which %c in an Include stands for.
	Cluster string

	Lines []Line
	// Files starts with the main file, and has the included ones even if they are missing.
	Files    []string
	Problems []gres.Finding

	open        []string // the chain of includes being read
	size, pairs int
}

// Report notes a mistake in the files.
func (s *Source) Report(effect gres.Effect, at gres.Position, code, message, remedy string) {
	if len(s.Problems) < maxProblems {
		s.Problems = append(s.Problems, Mistake(effect, code, at, message, remedy))
	}
}

// Read adds the lines of a file, and of those that it includes.
func (s *Source) Read(path string) error {
	content, err := s.content(path)
	if err != nil {
		return err
	}
	s.Files, s.open = append(s.Files, path), append(s.open, filepath.Clean(path))
	defer func() { s.open = s.open[:len(s.open)-1] }()
	s.size += len(content)
	if s.size > maxTotalMiB<<20 || len(s.Files) > maxFiles {
		return fmt.Errorf("%s: the includes are %w of %d MiB or %d files", path, ErrLimit, maxTotalMiB, maxFiles)
	}

	var joined strings.Builder
	number, start := 0, 1
	for physical := range strings.Lines(content + "\n\n") { // The padding ends a last continuation.
		number++
		body, continued := Strip(physical, nil)
		joined.WriteString(body)
		at := gres.Position{File: path, Line: start}
		if joined.Len() > maxLineBytes {
			return fmt.Errorf("%s: the line is %w of 1 MiB", at, ErrLimit)
		}
		if continued {
			continue
		}
		if err := s.add(at, strings.Trim(joined.String(), Spaces)); err != nil {
			return err
		}
		joined.Reset()
		start = number + 1
	}
	return nil
}

func (s *Source) content(path string) (string, error) {
	if content, found := s.Substitutes[path]; found {
		return content, nil
	}
	for name, content := range s.Substitutes {
		if fileio.Same(name, path) {
			return content, nil
		}
	}
	file, err := fileio.Read(path, maxTotalMiB)
	if errors.As(err, new(*fileio.TooLargeError)) {
		return "", fmt.Errorf("%s is %w of %d MiB", path, ErrLimit, maxTotalMiB)
	}
	start := gres.Position{File: path, Line: 1}
	if file.HadBOM {
		s.Report(gres.SlurmdDies, start, codes.ByteOrderMark,
			"the file starts with a byte-order mark, which Slurm cannot parse", "save the file as UTF-8 without a BOM")
	}
	if file.HadBareCR {
		s.Report(NoEffect, start, codes.LineEnds,
			"lines end in a bare CR, so Slurm reads them all as one", "save the file with Unix line ends")
	}
	return file.Text, err
}

func (s *Source) add(at gres.Position, text string) error {
	if text == "" {
		return nil
	}
	if i := strings.IndexAny(text, Spaces); i > 0 && strings.EqualFold(text[:i], "include") {
		return s.include(at, strings.Trim(text[i:], Spaces))
	}
	l := Parse(at, text)
	s.pairs += len(l.Pairs) + 1
	if s.pairs > maxPairs {
		return fmt.Errorf("%s: %w of %d lines and values", at, ErrLimit, maxPairs)
	}
	if name := l.Get("clustername"); name != "" {
		s.Cluster = strings.ToLower(name)
	}
	s.Lines = append(s.Lines, l)
	return nil
}

func (s *Source) include(at gres.Position, name string) error {
	path := strings.ReplaceAll(name, "%c", s.Cluster)
	if !filepath.IsAbs(path) {
		// Slurm 26.05 starts at the main file's folder, 22.05 at the including file's.
		relative := path
		path = filepath.Join(filepath.Dir(s.Files[0]), relative)
		if _, err := os.Stat(path); err != nil {
			path = filepath.Join(filepath.Dir(at.File), relative)
		}
	}
	switch {
	case strings.Contains(name, "*"):
		s.Report(NoEffect, at, codes.Include, fmt.Sprintf("Include %.200s has a glob, which Slurm does not expand", name), "name each file")
		return nil
	case slices.Contains(s.open, filepath.Clean(path)):
		return fmt.Errorf("%s: Include %s is a loop, %w of nesting", at, name, ErrLimit)
	case len(s.open) > maxIncludeDepth:
		return fmt.Errorf("%s: Include %s is %w of %d nested files", at, name, ErrLimit, maxIncludeDepth)
	}
	err := s.Read(path)
	if err == nil || errors.Is(err, ErrLimit) {
		return err
	}
	s.Files = append(s.Files, path)
	s.Report(gres.SlurmdDies, at, codes.Include, fmt.Sprintf("cannot include the file (%.300s)", err),
		"create the file on every host, the controller too; an empty one will do")
	return nil
}
