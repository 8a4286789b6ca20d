package confedit

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// Set replaces a line by a copy for each list of settings, such as "Weight=7". A key that the line lacks is added at its end.
func (f *Files) Set(at gres.Position, copies ...[]string) {
	file := f.byName[at.File]
	texts := make([]string, len(copies))
	for i, settings := range copies {
		texts[i] = strings.Join(file.from(at.Line), "")
		for _, setting := range settings {
			texts[i] = set(texts[i], setting)
		}
	}
	file.replace(at.Line, texts)
}

// Prefix puts a setting before a line's first.
func (f *Files) Prefix(at gres.Position, setting string) {
	file := f.byName[at.File]
	physical := file.from(at.Line)
	raw := strings.Join(physical, "")
	text, offsets := join(physical)
	first := offsets[len(text)-len(strings.TrimLeft(text, conftext.Spaces))]
	file.replace(at.Line, []string{raw[:first] + setting + " " + raw[first:]})
}

// Remove removes a line, and keeps its comments.
func (f *Files) Remove(at gres.Position) {
	file := f.byName[at.File]
	var comments []string
	for _, physical := range file.from(at.Line) {
		if i := strings.IndexByte(physical, '#'); i >= 0 {
			comments = append(comments, physical[i:])
		}
	}
	file.replace(at.Line, comments)
}

// InsertBefore adds new lines before a line.
func (f *Files) InsertBefore(at gres.Position, lines ...string) {
	f.byName[at.File].insert(at.Line-1, lines)
}

// InsertAfter adds new lines after a line.
func (f *Files) InsertAfter(at gres.Position, lines ...string) {
	file := f.byName[at.File]
	file.insert(at.Line-1+len(file.from(at.Line)), lines)
}

// Append adds new lines at a file's end.
func (f *Files) Append(path string, lines ...string) {
	file := f.byName[path]
	file.insert(len(file.saved), lines)
}

// from returns the physical lines of the logical line that starts at a line number.
func (f *file) from(number int) []string {
	var lines []string
	for _, line := range f.saved[min(number-1, len(f.saved)):] {
		if number == 1 && lines == nil {
			line = strings.TrimPrefix(line, byteOrderMark)
		}
		lines = append(lines, line)
		if _, continued := conftext.Strip(line, nil); !continued {
			break
		}
	}
	return lines
}

// join returns the text that Slurm reads from physical lines, and where each of its bytes stands in them.
func join(physical []string) (text string, offsets []int) {
	var b strings.Builder
	start := 0
	for _, line := range physical {
		var kept []int
		body, _ := conftext.Strip(line, &kept)
		b.WriteString(body)
		for _, offset := range kept {
			offsets = append(offsets, start+offset)
		}
		start += len(line)
	}
	return b.String(), offsets
}

// set returns a logical line, with its comments and backslashes, in which one key has a new value.
func set(raw, setting string) string {
	key, value, _ := strings.Cut(setting, "=")
	text, offsets := join(slices.Collect(strings.Lines(raw)))
	old, found := conftext.Parse(gres.Position{}, text).Find(key)
	if !found {
		end := offsets[len(strings.TrimRight(text, conftext.Spaces))-1] + 1
		return raw[:end] + " " + setting + raw[end:]
	}
	start := offsets[old.ValueStart]
	end := start // The value is empty in Key="".
	if old.Value != "" {
		end = offsets[old.ValueStart+len(old.Value)-1] + 1
	}
	return raw[:start] + value + raw[end:]
}

// replace puts any number of texts in the place of the logical line that starts at a line number.
func (f *file) replace(number int, texts []string) {
	var b strings.Builder
	for _, text := range texts {
		b.WriteString(f.ended(text))
	}
	lines := f.edited[number-1:][:len(f.from(number))]
	clear(lines)
	lines[len(lines)-1] = b.String()
}

func (f *file) insert(index int, lines []string) {
	if len(lines) == 0 {
		return
	}
	if index == len(f.saved) && index > 0 {
		f.edited[index-1] = f.ended(f.edited[index-1])
	}
	f.inserted[index] += strings.Join(lines, f.newline) + f.newline
}

// ended returns a text after which the next line stands on its own.
// After a backslash, which a file's last line may well have, that takes an empty line.
func (f *file) ended(text string) string {
	lines, hasEnd := strings.CutSuffix(text, "\n")
	if !hasEnd && text != "" {
		text += f.newline
	}
	if _, continued := conftext.Strip(lines[strings.LastIndex(lines, "\n")+1:], nil); continued {
		text += f.newline
	}
	return text
}
