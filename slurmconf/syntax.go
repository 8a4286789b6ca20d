// Package slurmconf reads, writes and checks Slurm's configuration files.
//
// A mistake inside a file comes back as a [gres.Finding]. An error means that
// the file could not be read at all, or was refused with [ErrLimit].
package slurmconf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const (
	maxTotalMiB     = 16 // a file and all that it includes
	maxLineBytes    = 1 << 20
	maxIncludeDepth = 16
	maxFiles        = 4096
	maxPairs        = 1 << 20
	maxProblems     = 100

	spaces = conftext.Spaces
)

// line is one logical line. Its keys are in lower case.
type line struct {
	pos   gres.Position
	pairs []conftext.Pair
	text  string
	junk  string // what follows the last well-formed pair
}

// get returns the last value of the first of keys that the line has.
func (l line) get(keys ...string) string {
	p, _ := conftext.Last(l.pairs, keys...)
	return p.Value
}

func (l line) key() string {
	if len(l.pairs) == 0 {
		return ""
	}
	return l.pairs[0].Key
}

// source is a file with its includes resolved.
type source struct {
	lines    []line
	files    []string
	problems []gres.Finding

	substitutes map[string]string
	cluster     string
	open        []string // the chain of includes being read
	size, pairs int
}

func (s *source) problem(effect gres.Effect, pos gres.Position, code, message, remedy string) {
	if len(s.problems) < maxProblems {
		s.problems = append(s.problems, mistake(effect, code, pos, message, remedy))
	}
}

func (s *source) read(path string) error {
	content, substituted := s.substitute(path)
	if !substituted {
		file, err := fileio.Read(path, maxTotalMiB)
		var tooLarge *fileio.TooLargeError
		if errors.As(err, &tooLarge) {
			return fmt.Errorf("%s is %w of %d MiB", path, ErrLimit, maxTotalMiB)
		} else if err != nil {
			return err
		}
		content = file.Text
		if file.HadBOM {
			s.problem(gres.SlurmdDies, gres.Position{File: path, Line: 1}, codes.ByteOrderMark,
				"the file starts with a byte-order mark, which Slurm cannot parse", "save the file as UTF-8 without a BOM")
		}
		if file.HadBareCR {
			s.problem(noEffect, gres.Position{File: path, Line: 1}, codes.LineEnds,
				"lines end in a bare CR, so Slurm reads them all as one", "save the file with Unix line ends")
		}
	}
	s.files, s.open = append(s.files, path), append(s.open, filepath.Clean(path))
	defer func() { s.open = s.open[:len(s.open)-1] }()
	s.size += len(content)
	if s.size > maxTotalMiB<<20 || len(s.files) > maxFiles {
		return fmt.Errorf("%s: the includes are %w of %d MiB or %d files", path, ErrLimit, maxTotalMiB, maxFiles)
	}

	var joined strings.Builder
	number, start := 0, 1
	for physical := range strings.Lines(content + "\n\n") { // The padding ends a last continuation.
		number++
		body, continued := conftext.Strip(physical, nil)
		joined.WriteString(body)
		pos := gres.Position{File: path, Line: start}
		if joined.Len() > maxLineBytes {
			return fmt.Errorf("%s: the line is %w of 1 MiB", pos, ErrLimit)
		}
		if continued {
			continue
		}
		if err := s.add(pos, strings.Trim(joined.String(), spaces)); err != nil {
			return err
		}
		joined.Reset()
		start = number + 1
	}
	return nil
}

func (s *source) add(pos gres.Position, body string) error {
	if body == "" {
		return nil
	}
	if i := strings.IndexAny(body, spaces); i > 0 && strings.EqualFold(body[:i], "include") {
		return s.include(pos, strings.Trim(body[i:], spaces))
	}
	l := line{pos: pos, text: body}
	l.pairs, l.junk = conftext.Pairs(body)
	s.pairs += len(l.pairs) + 1
	if s.pairs > maxPairs {
		return fmt.Errorf("%s: %w of %d lines and values", pos, ErrLimit, maxPairs)
	}
	if name := l.get("clustername"); name != "" {
		s.cluster = strings.ToLower(name)
	}
	s.lines = append(s.lines, l)
	return nil
}

func (s *source) include(pos gres.Position, name string) error {
	path := strings.ReplaceAll(name, "%c", s.cluster)
	if !filepath.IsAbs(path) {
		// Slurm 26.05 starts at the main file's folder, 22.05 at the including file's.
		relative := path
		path = filepath.Join(filepath.Dir(s.files[0]), relative)
		if _, err := os.Stat(path); err != nil {
			path = filepath.Join(filepath.Dir(pos.File), relative)
		}
	}
	switch {
	case strings.Contains(name, "*"):
		s.problem(noEffect, pos, codes.Include, fmt.Sprintf("Include %.200s has a glob, which Slurm does not expand", name), "name each file")
		return nil
	case slices.Contains(s.open, filepath.Clean(path)):
		return fmt.Errorf("%s: Include %s is a loop, %w of nesting", pos, name, ErrLimit)
	case len(s.open) > maxIncludeDepth:
		return fmt.Errorf("%s: Include %s is %w of %d nested files", pos, name, ErrLimit, maxIncludeDepth)
	}
	err := s.read(path)
	if err == nil || errors.Is(err, ErrLimit) {
		return err
	}
	s.files = append(s.files, path)
	s.problem(gres.SlurmdDies, pos, codes.Include, fmt.Sprintf("cannot include the file (%.300s)", err),
		"create the file on every host, the controller too; an empty one will do")
	return nil
}

// wellFormed reports a line with junk in it.
func (s *source) wellFormed(l line) bool {
	if l.junk != "" {
		s.problem(gres.SlurmdDies, l.pos, codes.Syntax, fmt.Sprintf("%.60q is not Key=value", l.junk),
			"write Key=value pairs, with no space inside a value")
	}
	return l.junk == ""
}

// hostList parses the value of key. It reports a malformed list, and returns only ErrLimit.
func (s *source) hostList(l line, key string) (list HostList, ok bool, err error) {
	list, err = ParseHostList(l.get(key))
	if errors.Is(err, ErrLimit) {
		return list, false, fmt.Errorf("%s: %w", l.pos, err)
	} else if err != nil {
		s.problem(gres.SlurmdDies, l.pos, codes.Syntax, err.Error()+", which Slurm cannot parse", "write ranges as name[1-4,7]")
	}
	return list, err == nil, nil
}

// asWritten returns a key of the line in the letter case that the file has.
func (l line) asWritten(key string) string {
	if match := regexp.MustCompile(`(?i)(?:^|\s)(` + regexp.QuoteMeta(key) + `)`).FindStringSubmatch(l.text); match != nil {
		return match[1]
	}
	return key
}

// checkCase reports gpu, mps or shard in another letter case.
func (s *source) checkCase(pos gres.Position, key, name string) {
	if lower := strings.ToLower(name); lower != name && (lower == "gpu" || isShared(lower)) {
		s.problem(noEffect, pos, codes.LetterCase, fmt.Sprintf("%s has %s, but Slurm knows only %s", key, name, lower), "write "+lower)
	}
}

func (s *source) substitute(path string) (content string, found bool) {
	if content, found := s.substitutes[path]; found {
		return content, true
	}
	for name, content := range s.substitutes {
		if fileio.Same(name, path) {
			return content, true
		}
	}
	return "", false
}
