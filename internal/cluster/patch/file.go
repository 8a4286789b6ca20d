package patch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const byteOrderMark = "\ufeff"

// file is one of the site's files as it is saved, and what is to change in it.
type file struct {
	path, text string
	missing    bool
	// newline is the file's own line end.
	newline    string
	lineStarts []int
	edits      []udiff.Edit
}

// files opens each file once, by its real path, since two diffs of one file would not apply.
type files map[string]*file

// open is only for files that [slurmconf] has read, and which are therefore within its limits.
func (fs files) open(path string) (*file, error) {
	resolved, err := realPath(path)
	if err != nil {
		resolved = path // The read below reports the error.
	}
	if f := fs[resolved]; f != nil {
		return f, nil
	}
	data, err := os.ReadFile(path)
	f := &file{path: path, text: string(data), missing: errors.Is(err, os.ErrNotExist), newline: "\n"}
	switch {
	case err != nil && !f.missing:
		return nil, err
	case strings.Contains(f.text, "\x00"):
		return nil, fmt.Errorf("%s: neither Slurm nor patch can read UTF-16 or binary data; save the file as UTF-8", path)
	case strings.Contains(strings.ReplaceAll(f.text, "\r\n", ""), "\r"):
		return nil, fmt.Errorf("%s: neither Slurm nor patch accepts a bare CR as a line end; save the file with Unix line ends", path)
	case strings.Contains(f.text, "\r\n"):
		f.newline = "\r\n"
	}
	offset := 0
	for line := range strings.Lines(f.text) {
		f.lineStarts, offset = append(f.lineStarts, offset), offset+len(line)
	}
	if strings.HasPrefix(f.text, byteOrderMark) { // This is a fatal error in Slurm.
		f.lineStarts[0] = len(byteOrderMark)
		f.edits = append(f.edits, udiff.Edit{End: len(byteOrderMark)})
	}
	fs[resolved] = f
	return f, nil
}

// statements returns the lines that start at some places, each once.
func (fs files) statements(places []gres.Position) ([]*statement, error) {
	list := make([]*statement, 0, len(places))
	seen := map[gres.Position]bool{}
	for _, place := range places {
		f, err := fs.open(place.File)
		if err != nil {
			return nil, err
		}
		if place.Line > len(f.lineStarts) {
			return nil, fmt.Errorf("%s: the file changed while it was read", place)
		}
		if same := (gres.Position{File: f.path, Line: place.Line}); !seen[same] {
			seen[same], list = true, append(list, f.statement(place))
		}
	}
	return list, nil
}

// ending returns what must follow some text so that the next line stands on its own.
// After a backslash, which a file's last line may well have, that takes an empty line.
func (f *file) ending(text string) string {
	ending := ""
	lines, isEnded := strings.CutSuffix(text, "\n")
	if !isEnded && text != "" {
		ending = f.newline
	}
	if _, continued := conftext.Strip(lines[strings.LastIndex(lines, "\n")+1:], nil); continued {
		ending += f.newline
	}
	return ending
}

func (f *file) insert(offset int, lines ...string) {
	text := strings.Join(lines, f.newline) + f.newline
	// An edit that reaches the file's end has ended its last line.
	if offset == len(f.text) && !slices.ContainsFunc(f.edits, func(e udiff.Edit) bool { return e.End == offset }) {
		text = f.ending(f.text) + text
	}
	f.edits = append(f.edits, udiff.Edit{Start: offset, End: offset, New: text})
}

// diff returns the file's part of the patch, under a name that is relative to slurm.conf's folder.
func (f *file) diff(name string) (string, error) {
	const context = 3
	udiff.SortEdits(f.edits)
	before, after := label("a/"+name), label("b/"+name)
	if f.missing {
		before = "/dev/null"
	}
	return udiff.ToUnified(before, after, f.text, f.edits, context)
}

// label quotes a name as patch wants it, where that is needed.
func label(name string) string {
	if gres.IsWord(name) {
		return name
	}
	return strconv.Quote(name)
}

// nameIn returns the file's name from a folder. It follows links, which patch refuses to edit.
func (f *file) nameIn(folder string) (string, error) {
	dir, err := realPath(folder)
	if err != nil {
		return "", err
	}
	if f.missing { // Only gres.conf can be missing.
		return filepath.Base(f.path), nil
	}
	path, err := realPath(f.path)
	if err != nil {
		return "", err
	}
	return filepath.Rel(dir, path)
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
