package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/gresgen/gresgen/internal/textfile"
)

const (
	defaultConfig  = "/etc/gresgen/gresgen.conf"
	maxSettingsMiB = 1
)

// readSettings reads the named file or, with none, the default one and then conf.d in the order of its names.
func readSettings(named string) (*settings, error) {
	s := defaultSettings()
	paths := []string{cmp.Or(named, defaultConfig)}
	more, _ := filepath.Glob(filepath.Join(filepath.Dir(paths[0]), "conf.d", "*.conf")) // A bad pattern matches nothing.
	for _, path := range append(paths, more...) {
		file, err := textfile.Read(path, maxSettingsMiB)
		if errors.Is(err, fs.ErrNotExist) && path != named {
			continue
		} else if err != nil {
			return s, err
		}
		if err := s.parse(path, file.Text); err != nil {
			return s, err
		}
	}
	return s, nil
}

// parse gives ini one line at a time, because it does not tell on which line a key or a mistake is.
func (s *settings) parse(path, content string) error {
	keys, inTypes, number := s.keys(), false, 0
	for line := range strings.Lines(content) {
		number++
		line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		file, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, IgnoreContinuation: true, KeyValueDelimiters: "="}, []byte(line))
		if err != nil {
			return fmt.Errorf("%s:%d: %.60q is not key = value", path, number, line)
		}
		sections := file.Sections()
		section := sections[len(sections)-1]
		if line[0] == '[' {
			inTypes = strings.TrimSpace(section.Name()) == "types"
			if !inTypes {
				return fmt.Errorf("%s:%d: unknown section %.40s; the only one is [types], and all other keys come before it", path, number, line)
			}
		}
		for _, key := range section.Keys() {
			name, value := key.Name(), strings.TrimSpace(key.Value())
			set, known := keys[strings.ReplaceAll(name, "-", "_")]
			switch {
			case known: // No type has a setting's name, so a line appended after [types] works too.
				err = set(value)
			case inTypes:
				err = s.setType(name, value)
			default:
				return fmt.Errorf("%s:%d: unknown key %.40q; the nearest is %q", path, number, name, nearest(name, slices.Sorted(maps.Keys(keys))))
			}
			if err != nil {
				return fmt.Errorf("%s:%d: %s = %.60s: %w", path, number, name, value, err)
			}
		}
	}
	return nil
}

// nearest returns the candidate that the fewest edits turn word into.
func nearest(word string, candidates []string) string {
	word = word[:min(len(word), 40)]
	distance := func(to string) int {
		row := make([]int, len(to)+1)
		for j := range row {
			row[j] = j
		}
		for i := range len(word) {
			diagonal := row[0]
			row[0]++
			for j := range len(to) {
				if word[i] != to[j] {
					diagonal++
				}
				diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
			}
		}
		return row[len(to)]
	}
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
