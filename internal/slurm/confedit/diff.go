package confedit

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
)

// Diff returns the edits for `patch -p1` in a folder, and the edited files that lie outside that folder.
//
// The edited lines are known, so no diff library has to find them. go-udiff takes time with the square of their number.
func (f *Files) Diff(folder string) (diff string, outside []string, err error) {
	folder, err = realPath(folder)
	if err != nil {
		return "", nil, err
	}
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(f.byRealPath)) {
		file := f.byRealPath[path]
		hunks := file.hunks()
		if hunks == "" {
			continue
		}
		name, err := filepath.Rel(folder, path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsLocal(name) {
			outside = append(outside, file.path)
		}
		before := quoted("a/" + name)
		if file.missing {
			before = "/dev/null"
		}
		b.WriteString("--- " + before + "\n+++ " + quoted("b/"+name) + "\n" + hunks)
	}
	return b.String(), outside, nil
}

// quoted quotes a name as patch wants it, where that is needed.
func quoted(name string) string {
	if gres.IsWord(name) {
		return name
	}
	return strconv.Quote(name)
}

// markedLines returns every line of the file and of the edits, behind a space, a minus or a plus.
func (f *file) markedLines() []string {
	var marked []string
	add := func(mark, text string) {
		for line := range strings.Lines(text) {
			if !strings.HasSuffix(line, "\n") {
				line += "\n\\ No newline at end of file\n"
			}
			marked = append(marked, mark+line)
		}
	}
	for i, line := range f.saved {
		add("+", f.inserted[i])
		if added, kept := strings.CutPrefix(f.edited[i], line); kept && (added == "" || strings.HasSuffix(line, "\n")) {
			add(" ", line)
			add("+", added)
		} else {
			add("-", line)
			add("+", f.edited[i])
		}
	}
	add("+", f.inserted[len(f.saved)])
	return marked
}

// hunks returns the changed lines, with up to three others around each.
func (f *file) hunks() string {
	const context = 3
	marked := f.markedLines()
	isShown := func(i int) bool {
		near := marked[max(i-context, 0):min(i+context+1, len(marked))]
		return slices.ContainsFunc(near, func(line string) bool { return line[0] != ' ' })
	}
	var b strings.Builder
	oldLines, newLines := 0, 0
	for i := 0; i < len(marked); i++ {
		start, oldStart, newStart := i, oldLines, newLines
		for ; i < len(marked) && isShown(i); i++ {
			if marked[i][0] != '+' {
				oldLines++
			}
			if marked[i][0] != '-' {
				newLines++
			}
		}
		if i > start {
			fmt.Fprintf(&b, "@@ -%s +%s @@\n%s", span(oldStart, oldLines), span(newStart, newLines), strings.Join(marked[start:i], ""))
		}
		oldLines, newLines = oldLines+1, newLines+1 // marked[i] is unchanged, and not shown.
	}
	return b.String()
}

// span writes the lines after start and up to end as a hunk's header does.
func span(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprint(start, ",0")
	case 1:
		return strconv.Itoa(end)
	}
	return fmt.Sprint(start+1, ",", end-start)
}
