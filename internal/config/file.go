package config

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

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/wording"
)

// DefaultFile is the main file of the settings.
const DefaultFile = "/etc/gresgen/gresgen.conf"

const (
	maxSettingsMiB = 1
	maxMistakes    = 20
)

// Mistake is a line or a file of the settings that could not be used.
type Mistake struct {
	Err error
	// key is the setting that it was meant for, or "" if that is unknown.
	key string
	// Skipped marks a file that is ignored on purpose, which is only a warning.
	Skipped bool
}

// Read reads the named file or, with none, the default one and then conf.d in the order of its names.
// It records each mistake and continues.
func Read(named string) *Settings {
	s := Defaults()
	main := cmp.Or(named, DefaultFile)
	more, _ := filepath.Glob(filepath.Join(filepath.Dir(main), "conf.d", "*.conf")) // A bad pattern matches nothing.
	for _, path := range append([]string{main}, more...) {
		if objection := objectionTo(path); path != main && objection != "" {
			s.Mistakes = append(s.Mistakes, Mistake{Err: fmt.Errorf("%s is not read, because %s", path, objection), Skipped: true})
			continue
		}
		file, err := fileio.Read(path, maxSettingsMiB)
		switch {
		case err == nil:
			s.parse(path, file.Text)
		case !errors.Is(err, fs.ErrNotExist) || path == named:
			s.Mistakes = append(s.Mistakes, Mistake{Err: err})
		}
	}
	return s
}

// objectionTo says why root must not read a file of conf.d: a setting can name a library or a program to run.
func objectionTo(path string) string {
	resolve := func(path string) string {
		absolute, _ := filepath.Abs(path) // A path that cannot be resolved cannot be read either.
		resolved, _ := filepath.EvalSymlinks(absolute)
		return resolved
	}
	file := resolve(path)
	if file == "" {
		return ""
	}
	// The file may be a link, which anyone who can write to conf.d could have made.
	return cmp.Or(fileio.Objection(file), fileio.Objection(resolve(filepath.Dir(path))))
}

// Err returns the first mistake that is an error.
func (s *Settings) Err() error {
	for _, mistake := range s.Mistakes {
		if !mistake.Skipped {
			return mistake.Err
		}
	}
	return nil
}

// OnlyUsageIsWrong reports whether all mistakes are in the settings of the jobs' records, whose defaults lose nothing.
func (s *Settings) OnlyUsageIsWrong() bool {
	return !slices.ContainsFunc(s.Mistakes, func(mistake Mistake) bool {
		return !mistake.Skipped && !strings.HasPrefix(mistake.key, "usage_")
	})
}

// MayAffectFragment reports whether some mistake could have changed the fragment.
func (s *Settings) MayAffectFragment() bool {
	return slices.ContainsFunc(s.Mistakes, func(mistake Mistake) bool { return s.runtimeKeys()[mistake.key] == nil })
}

// parse gives ini one line at a time, because it does not tell on which line a key or a mistake is.
func (s *Settings) parse(path, content string) {
	p := settingsParser{Settings: s, keys: s.keys()}
	number := 0
	for line := range strings.Lines(content) {
		number++
		line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if key, err := p.line(line); err != nil {
			s.Mistakes = append(s.Mistakes, Mistake{Err: fmt.Errorf("%s:%d: %w", path, number, err), key: key})
		}
		if len(s.Mistakes) >= maxMistakes { // This is probably not a settings file at all.
			s.Mistakes[len(s.Mistakes)-1].key = ""
			return
		}
	}
}

type settingsParser struct {
	*Settings
	keys    parsers
	inTypes bool
}

// line takes one line, and returns the setting that it was meant for.
func (p *settingsParser) line(line string) (meant string, err error) {
	file, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, IgnoreContinuation: true, KeyValueDelimiters: "="}, []byte(line))
	if err != nil {
		return strings.ToLower(strings.Fields(line)[0]), fmt.Errorf("%.60q is not key = value", line)
	}
	sections := file.Sections()
	section := sections[len(sections)-1]
	if line[0] == '[' {
		p.inTypes = strings.TrimSpace(section.Name()) == "types"
		if !p.inTypes {
			return "", fmt.Errorf("unknown section %.40s; the only one is [types], and all other keys come before it", line)
		}
	}
	for _, key := range section.Keys() {
		return p.assign(key.Name(), strings.TrimSpace(key.Value()), line)
	}
	return "", nil
}

func (p *settingsParser) assign(name, value, line string) (meant string, err error) {
	key := strings.ReplaceAll(name, "-", "_")
	set, known := p.keys[key]
	if !known {
		nearest := wording.Nearest(key, slices.Sorted(maps.Keys(p.keys)))
		misspelt := wording.Edits(key, nearest) <= 2
		if misspelt {
			meant = nearest
		}
		// Nearly every type has a digit in its name, and none is renamed to yes or no.
		_, isSwitch := switches[strings.ToLower(value)]
		if !p.inTypes || !strings.ContainsAny(key, "0123456789") && (misspelt || isSwitch) {
			return meant, fmt.Errorf("unknown key %.40q; the nearest is %q", name, nearest)
		}
		key, set = "", func(value string) error { return p.setType(name, value) }
	}
	if hidesItems(key, line) {
		return key, fmt.Errorf("%s: a semicolon starts a comment; put commas between the items, and # before a comment", name)
	}
	if err := set(value); err != nil {
		return key, fmt.Errorf("%s = %.60s: %w", name, value, err)
	}
	return key, nil
}

// hidesItems reports whether a list goes on after a semicolon, where ini sees only a comment.
func hidesItems(key, line string) bool {
	line, _, _ = strings.Cut(line, "#")
	before, after, _ := strings.Cut(line, ";")
	items := splitList(strings.ReplaceAll(after, ";", ","))
	if len(items) == 0 || !slices.Contains(listKeys, key) {
		return false
	}
	isProse := func(item string) bool { return !strings.ContainsAny(item, "0123456789") }
	return strings.TrimSpace(before) == before || !slices.ContainsFunc(items, isProse)
}
