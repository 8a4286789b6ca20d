// Package slurmconf reads, writes and checks Slurm's configuration files.
//
// A mistake inside a file comes back as a [gres.Finding]. An error means that
// the file could not be read at all, or was refused with [ErrLimit].
package slurmconf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const spaces = conftext.Spaces

type line = conftext.Line

// source is a file with its includes, and the mistakes that are found in their lines.
type source struct{ conftext.Source }

// wellFormed reports a line with junk in it.
func (s *source) wellFormed(l line) bool {
	if l.Junk != "" {
		s.Report(gres.SlurmdDies, l.Position, codes.Syntax, fmt.Sprintf("%.60q is not Key=value", l.Junk),
			"write Key=value pairs, with no space inside a value")
	}
	return l.Junk == ""
}

// hostList parses the value of key. It reports a malformed list, and returns only ErrLimit.
func (s *source) hostList(l line, key string) (list HostList, ok bool, err error) {
	list, err = ParseHostList(l.Get(key))
	if errors.Is(err, ErrLimit) {
		return list, false, fmt.Errorf("%s: %w", l.Position, err)
	} else if err != nil {
		s.Report(gres.SlurmdDies, l.Position, codes.Syntax, err.Error()+", which Slurm cannot parse", "write ranges as name[1-4,7]")
	}
	return list, err == nil, nil
}

// asWritten returns a key of the line in the letter case that the file has.
func asWritten(l line, key string) string {
	if match := regexp.MustCompile(`(?i)(?:^|\s)(` + regexp.QuoteMeta(key) + `)`).FindStringSubmatch(l.Text); match != nil {
		return match[1]
	}
	return key
}

// checkCase reports gpu, mps or shard in another letter case.
func (s *source) checkCase(pos gres.Position, key, name string) {
	if lower := strings.ToLower(name); lower != name && (lower == "gpu" || isShared(lower)) {
		s.Report(noEffect, pos, codes.LetterCase, fmt.Sprintf("%s has %s, but Slurm knows only %s", key, name, lower), "write "+lower)
	}
}
