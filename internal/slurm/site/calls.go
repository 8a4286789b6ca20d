package site

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/fileio"
)

// Call is what a search for one of our scripts among the site's has found.
type Call struct {
	// By is the first of the named files that is our script or leads to it, or is "".
	By string
	// Missing is the path of our script if that cannot run on this machine.
	Missing string
	// HasUnread is set if one of the named files cannot be read here.
	HasUnread bool
}

// FindCall looks for the script or its command in the files that a path or a glob names, and in the scripts that those call.
func (script Script) FindCall(pattern string) (call Call) {
	calls := `gresgen["'}]*(?:(?:\s+--\S+(?:\s+/\S+)?)*\s+` + script.Command + `|/` + script.Name + `)(?:$|[^\w./-])`
	if script == HealthCheck {
		calls += `|\bcheck_gresgen\b`
	}
	search := callSearch{Script: script, calls: regexp.MustCompile(calls), paths: regexp.MustCompile(`(?:^|[\s"'=(;])(/[\w./*+-]+)`)}
	paths := filesOf(pattern)
	call.HasUnread = len(paths) == 0
	for _, path := range paths {
		isFound, wasRead := search.visit(path, 0)
		if isFound {
			call.By = cmp.Or(call.By, path)
		}
		call.HasUnread = call.HasUnread || !wasRead
	}
	call.Missing = search.missing
	return call
}

// filesOf takes a file, a folder such as prolog.d, or a glob.
func filesOf(pattern string) []string {
	if strings.HasSuffix(strings.TrimSuffix(pattern, "/"), ".d") {
		pattern = filepath.Join(pattern, "*")
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}
	}
	paths, _ := filepath.Glob(pattern) // A malformed pattern has no files.
	// Slurm's glob and the shell's leave hidden files out.
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.' })
}

type callSearch struct {
	Script
	calls, paths *regexp.Regexp
	files        int
	missing      string
}

func (s *callSearch) hasOurName(path string) bool {
	return filepath.Base(path) == s.Name && strings.Contains(filepath.Dir(path), "gresgen")
}

func (s *callSearch) visit(path string, depth int) (isFound, wasRead bool) {
	const maxDepth, maxFiles = 2, 200
	s.files++
	if depth > maxDepth || s.files > maxFiles {
		return false, false
	}
	target, _ := os.Readlink(path) // It is "" for what is no link.
	info, err := os.Stat(path)
	isFile := err == nil && info.Mode().IsRegular() // Opening a pipe would block.
	isProgram := isFile && info.Mode()&0o111 != 0
	installed := "libexec/gresgen/" + s.Name
	switch {
	case !isProgram && (s.hasOurName(path) || s.hasOurName(target)):
		s.missing = path
		return true, isFile
	case strings.HasSuffix(path, installed) || strings.HasSuffix(target, installed):
		return true, true
	case isProgram || isFile && (depth == 0 || strings.HasSuffix(path, ".sh")):
		return s.read(path, depth)
	}
	return false, false
}

func (s *callSearch) read(path string, depth int) (isFound, wasRead bool) {
	file, err := fileio.Read(path, 1)
	if err != nil || strings.ContainsRune(file.Text, 0) {
		return false, false
	}
	for line := range strings.Lines(file.Text) {
		code, _, _ := strings.Cut(" "+strings.TrimSpace(line), " #")
		isFound = isFound || s.calls.MatchString(code)
		for _, match := range s.paths.FindAllStringSubmatch(code, -1) {
			for _, called := range filesOf(match[1]) {
				leadsToOurs, _ := s.visit(called, depth+1)
				isFound = isFound || leadsToOurs
			}
		}
	}
	return isFound, true
}
