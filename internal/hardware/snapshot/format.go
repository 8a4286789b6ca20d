package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

// The first word of a snapshot, its last line, and its largest size.
const (
	Magic  = "gresgen-snapshot"
	End    = "end"
	MaxMiB = 32

	version = 1
)

// String returns the snapshot's text: entries in sorted order, each followed by its content on lines that start with "|",
// or with "!" where they are quoted.
func (s *Snapshot) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var b strings.Builder
	entry := func(head, content string) {
		b.WriteString(head + "\n")
		for line := range strings.Lines(content) {
			// Quotes keep odd text from being changed by an editor or acted on by a terminal.
			line = strings.TrimSuffix(line, "\n")
			if plain := strings.ReplaceAll(line, "\t", " "); strings.TrimSpace(wording.Printable(plain)) != plain {
				b.WriteString("! " + strconv.Quote(line) + "\n")
			} else {
				b.WriteString(strings.TrimSpace("| "+line) + "\n")
			}
		}
	}
	entry(fmt.Sprintf("%s %d\nnode %s", Magic, version, s.Name), "")
	entry("slurm", jsonLines(s.Slurm))
	for _, library := range slices.Sorted(maps.Keys(s.libraries)) {
		entry("library "+string(library), jsonLines(s.libraries[library]))
	}
	byPath := func(a, b read) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.kind, b.kind)) }
	for _, r := range slices.SortedFunc(maps.Keys(s.reads), byPath) {
		head, o := string(r.kind)+" "+r.path, s.reads[r]
		if strings.ContainsAny(r.path, ` "`) || wording.Printable(r.path) != r.path {
			head = string(r.kind) + " " + strconv.Quote(r.path)
		}
		if o.errno != 0 {
			head += " " + cmp.Or(unix.ErrnoName(o.errno), "EIO")
		}
		entry(head, o.content)
	}
	return b.String() + End + "\n"
}

func jsonLines[T SlurmRecord | []probe.Attempt](value T) string {
	data, _ := json.MarshalIndent(value, "", "") // Both types always encode.
	return string(data)
}

// Parse reads a snapshot of this or any earlier release. name is used in errors.
func Parse(name, content string) (*Snapshot, error) {
	p := parser{Snapshot: newSnapshot()}
	number := 0
	for line := range strings.Lines(content) {
		number++
		if err := p.line(strings.TrimSpace(line), number); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, p.at, err)
		}
	}
	switch {
	case !p.begun:
		return nil, fmt.Errorf("%s: empty, not a snapshot", name)
	case !p.ended:
		return nil, fmt.Errorf("%s:%d: the snapshot is cut off: no %q line", name, number, End)
	case p.Name == "":
		return nil, fmt.Errorf("%s:1: the snapshot has no node line", name)
	}
	return p.Snapshot, nil
}

type parser struct {
	*Snapshot
	begun, ended bool
	at           int // the line number for errors
	// finish stores the content of the open entry, which began at line since.
	finish  func(content string) error
	since   int
	content strings.Builder
}

func (p *parser) line(line string, number int) error {
	p.at = number
	if line == "" || line[0] == '#' {
		return nil
	}
	if (line[0] == '|' || line[0] == '!') && p.finish != nil {
		var err error
		body := strings.TrimSpace(line[1:])
		if line[0] == '!' {
			body, err = unquoted(body)
		}
		p.content.WriteString(body + "\n")
		return err
	}
	if p.finish != nil {
		if err := p.finish(strings.TrimSuffix(p.content.String(), "\n")); err != nil {
			p.at = p.since
			return err
		}
	}
	p.finish, p.since = nil, number
	p.content.Reset()
	return p.entry(cutWord(line))
}

func cutWord(s string) (word, rest string) {
	if i := strings.IndexAny(s, " \t"); i >= 0 {
		return strings.ToLower(s[:i]), strings.TrimSpace(s[i:])
	}
	return strings.ToLower(s), ""
}

func unquoted(s string) (string, error) {
	if !strings.HasPrefix(s, `"`) {
		return s, nil
	}
	plain, err := strconv.Unquote(s)
	if err != nil {
		return "", fmt.Errorf("badly quoted text %.40q", s)
	}
	return plain, nil
}

func (p *parser) entry(word, rest string) error {
	switch kind := sysfs.Kind(word); {
	case p.ended:
		return errors.New("text after the snapshot's end")
	case !p.begun && word != Magic:
		return errors.New("not a snapshot; make one with `gresgen snapshot`")
	case !p.begun:
		if v, err := strconv.Atoi(rest); err != nil || v < 1 || v > version {
			return fmt.Errorf("the snapshot has version %.20q, but this gresgen reads only up to version %d", rest, version)
		}
		p.begun = true
	case word == End:
		p.ended = true
	case word == "node" && gres.IsNodeName(rest):
		p.Name = rest
	case word == "slurm":
		p.finish = p.slurm
	case word == "library":
		p.finish = func(content string) error { return p.library(probe.Library(rest), content) }
	case slices.Contains([]sysfs.Kind{sysfs.File, sysfs.Dir, sysfs.Link, sysfs.Head, sysfs.Device}, kind):
		return p.read(kind, rest)
	default:
		return fmt.Errorf("%.60q is not a valid snapshot entry", word+" "+rest)
	}
	return nil
}

func (p *parser) slurm(content string) error {
	err := json.Unmarshal([]byte(content), &p.Slurm)
	if err == nil && p.Slurm.Release != "" {
		p.Slurm.Release, err = gres.ParseRelease(string(p.Slurm.Release))
	}
	return err
}

func (p *parser) library(library probe.Library, content string) error {
	var attempts []probe.Attempt
	if err := json.Unmarshal([]byte(content), &attempts); err != nil {
		return err
	}
	for _, a := range attempts {
		words := []string{string(a.Status)}
		for _, d := range a.NVIDIA {
			words = append(words, "_"+d.Arch)
			for _, instance := range d.Instances {
				words = append(words, "_"+instance.Profile+instance.Rounded)
			}
		}
		if len(a.AMD)+len(a.NVIDIA) > 1024 || slices.ContainsFunc(words, func(word string) bool { return !gres.IsWord(word) }) {
			return errors.New("the library entry has too many devices or an invalid name")
		}
	}
	p.libraries[library] = attempts
	return nil
}

var errnoByName = sync.OnceValue(func() map[string]unix.Errno {
	names := map[string]unix.Errno{}
	for errno := unix.Errno(1); errno < 134; errno++ {
		names[unix.ErrnoName(errno)] = errno
	}
	return names
})

func (p *parser) read(kind sysfs.Kind, rest string) error {
	var errno unix.Errno
	if i := strings.LastIndexAny(rest, " \t"); i >= 0 && !strings.HasSuffix(rest, `"`) {
		errno = errnoByName()[rest[i+1:]]
		if errno == 0 {
			return fmt.Errorf("%.40q is not an errno name", rest[i+1:])
		}
		rest = strings.TrimSpace(rest[:i])
	}
	path, err := unquoted(rest)
	p.finish = func(content string) error {
		if kind == sysfs.File && content != "" {
			content += "\n"
		}
		p.reads[read{kind, path}] = outcome{content, errno}
		return nil
	}
	return err
}
