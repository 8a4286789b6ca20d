// Package confedit edits Slurm's files in memory, and prints the edits as a unified diff. What is not edited stays, byte for byte.
package confedit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const byteOrderMark = "\ufeff"

// Files is a set of files under edit. The zero value is ready. A file must be opened before its lines are edited.
type Files struct {
	// byName has a file under each path that led to it, and byRealPath once, since two diffs of one file would not apply.
	byName, byRealPath map[string]*file
}

// file is a file's physical lines, with their line ends.
type file struct {
	path    string
	missing bool
	newline string
	saved   []string
	// edited has the text that takes each saved line's place. inserted has what goes before each, and then what follows the last.
	edited, inserted []string
}

// Open opens a main file, which may be missing, and the included files from which some of its lines were read.
func (f *Files) Open(main string, lines []conftext.Line) error {
	if err := f.open(main); err != nil {
		return err
	}
	for _, l := range lines {
		if err := f.open(l.File); err != nil {
			return err
		}
		if isBlank(f.byName[l.File].from(l.Line)) {
			return fmt.Errorf("%s: the file changed while it was read", l.Position)
		}
	}
	return nil
}

func isBlank(physical []string) bool {
	return !slices.ContainsFunc(physical, func(line string) bool {
		body, _ := conftext.Strip(line, nil)
		return strings.Trim(body, conftext.Spaces) != ""
	})
}

func (f *Files) open(path string) error {
	if f.byName == nil {
		f.byName, f.byRealPath = map[string]*file{}, map[string]*file{}
	}
	if f.byName[path] != nil {
		return nil
	}
	target, err := realPath(path)
	if err != nil {
		return err
	}
	if f.byRealPath[target] == nil {
		opened, err := readFile(path)
		if err != nil {
			return err
		}
		f.byRealPath[target] = opened
	}
	f.byName[path] = f.byRealPath[target]
	return nil
}

// readFile is only for files that conftext has read, and which are therefore within its limits.
func readFile(path string) (*file, error) {
	data, err := os.ReadFile(path)
	text := string(data)
	f := &file{path: path, missing: errors.Is(err, fs.ErrNotExist), newline: "\n", saved: slices.Collect(strings.Lines(text))}
	switch {
	case err != nil && !f.missing:
		return nil, err
	case strings.Contains(text, "\x00"):
		return nil, fmt.Errorf("%s: neither Slurm nor patch can read UTF-16 or binary data; save the file as UTF-8", path)
	case strings.Count(text, "\r") > strings.Count(text, "\r\n"):
		return nil, fmt.Errorf("%s: neither Slurm nor patch accepts a bare CR as a line end; save the file with Unix line ends", path)
	case strings.Contains(text, "\r\n"):
		f.newline = "\r\n"
	}
	f.edited, f.inserted = slices.Clone(f.saved), make([]string, len(f.saved)+1)
	if len(f.saved) > 0 { // The mark is a fatal error in Slurm.
		f.edited[0] = strings.TrimPrefix(f.saved[0], byteOrderMark)
	}
	return f, nil
}

// realPath follows links, which patch refuses to edit. The file itself may be missing.
func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(absolute); err == nil {
		return target, nil
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	return filepath.Join(dir, filepath.Base(absolute)), err
}

// Texts returns each open file as it is after the edits, for [conftext.Source.Substitutes].
func (f *Files) Texts() map[string]string {
	texts := map[string]string{}
	for _, file := range f.byRealPath {
		var b strings.Builder
		for i, line := range file.edited {
			b.WriteString(file.inserted[i])
			b.WriteString(line)
		}
		b.WriteString(file.inserted[len(file.edited)])
		texts[file.path] = b.String()
	}
	return texts
}
