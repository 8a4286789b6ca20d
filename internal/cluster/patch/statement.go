package patch

import (
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// statement is one logical line, with the physical lines that it is written on.
type statement struct {
	conftext.Line
	file *file
	// raw has the comments and backslashes, and starts at offset start of the file.
	start int
	raw   string
}

func (f *file) statement(place gres.Position) *statement {
	s := &statement{file: f, start: f.lineStarts[place.Line-1]}
	text, end := "", s.start
	for physical := range strings.Lines(f.text[s.start:]) {
		body, continued := conftext.Strip(physical, nil)
		text, end = text+body, end+len(physical)
		if !continued {
			break
		}
	}
	s.raw = f.text[s.start:end]
	s.Line = conftext.Parse(place, text)
	return s
}

// places returns where each byte of the text stands in raw.
func (s *statement) places() []int {
	var all []int
	offset := 0
	for physical := range strings.Lines(s.raw) {
		var places []int
		conftext.Strip(physical, &places)
		for _, place := range places {
			all = append(all, offset+place)
		}
		offset += len(physical)
	}
	return all
}

// key is a key of Slurm's, in each of its names.
type key []string

func (k key) lower() []string {
	names := make([]string, len(k))
	for i, name := range k {
		names[i] = strings.ToLower(name)
	}
	return names
}

func (s *statement) get(k key) string { return s.Get(k.lower()...) }

func (s *statement) startsWith(k key) bool { return strings.EqualFold(s.Key(), k[0]) }

// change gives a key a value.
type change struct {
	key   key
	value string
}

// with returns the text with some values replaced, and the keys that it lacks added. All else stays, byte for byte.
func (s *statement) with(changes ...change) string {
	places := s.places()
	end := places[len(strings.TrimRight(s.Text, conftext.Spaces))-1] + 1
	var edits []udiff.Edit
	for _, c := range changes {
		if p, found := s.Find(c.key.lower()...); !found {
			edits = append(edits, udiff.Edit{Start: end, End: end, New: " " + c.key[0] + "=" + c.value})
		} else if p.Value == "" { // as in Key=""
			edits = append(edits, udiff.Edit{Start: places[p.ValueStart], End: places[p.ValueStart], New: c.value})
		} else {
			edits = append(edits, udiff.Edit{Start: places[p.ValueStart], End: places[p.ValueStart+len(p.Value)-1] + 1, New: c.value})
		}
	}
	text, _ := udiff.Apply(s.raw, edits) // The edits never overlap.
	return text
}

// prefixed returns the text with a pair before its first.
func (s *statement) prefixed(c change) string {
	first := s.places()[s.Pairs[0].Start]
	return s.raw[:first] + c.key[0] + "=" + c.value + " " + s.raw[first:]
}

// comments returns what remains when the statement goes.
func (s *statement) comments() []string {
	var comments []string
	for physical := range strings.Lines(s.raw) {
		if i := strings.IndexByte(physical, '#'); i >= 0 {
			comments = append(comments, physical[i:])
		}
	}
	return comments
}

// replace puts any number of texts in the statement's place.
func (s *statement) replace(texts ...string) {
	var b strings.Builder
	for _, text := range texts {
		b.WriteString(text + s.file.ending(text))
	}
	s.file.edits = append(s.file.edits, udiff.Edit{Start: s.start, End: s.start + len(s.raw), New: b.String()})
}
