package site

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

// Script is one of gresgen's scripts for Slurm.
type Script struct {
	// Key is slurm.conf's, and Name the file's. Command is the one of gresgen's that it runs, and that a site may call itself.
	Key, Name, Command string
}

// The scripts.
var (
	Prolog      = Script{"Prolog", "prolog", "prolog"}
	Epilog      = Script{"Epilog", "epilog", "epilog"}
	HealthCheck = Script{"HealthCheckProgram", "healthcheck", "health"}
	Mail        = Script{"MailProg", "mail", "usage"}
)

// ScriptUse is whether slurm.conf leads to one of gresgen's scripts.
type ScriptUse struct {
	// Setting is the one that does, or is empty.
	Setting
	// Missing is the path of our script if that cannot run on this machine.
	Missing string
}

// IsNamed reports whether slurm.conf leads to the script, which may still be missing.
func (u ScriptUse) IsNamed() bool { return u.Value != "" }

// Runs reports whether Slurm will run the script on this machine.
func (u ScriptUse) Runs() bool { return u.IsNamed() && u.Missing == "" }

// Use looks for one of our scripts among those that a key names, and those that they call.
func (s Settings) Use(script Script, release gres.Release) ScriptUse {
	settings := s.All(strings.ToLower(script.Key))
	runsAll := (script == Prolog || script == Epilog) && (release == "" || release >= SeveralScriptsFrom)
	if !runsAll && settings != nil {
		settings = settings[len(settings)-1:]
	}
	var use ScriptUse
	for _, setting := range settings {
		path := setting.Value
		if !filepath.IsAbs(path) { // A configless site keeps its scripts beside slurm.conf.
			path = filepath.Join(filepath.Dir(s.Path), path)
		}
		search := newScriptSearch(script)
		search.visit(path, 0)
		if script == HealthCheck && strings.HasPrefix(filepath.Base(path), "nhc") {
			search.visit("/etc/nhc/*.conf", 0)
		}
		if search.missing != "" || search.found && !use.IsNamed() {
			use = ScriptUse{setting, search.missing}
		}
	}
	return use
}

type scriptSearch struct {
	Script
	calls, paths *regexp.Regexp
	files        int

	found   bool
	missing string
}

func newScriptSearch(script Script) *scriptSearch {
	calls := `gresgen["'}]*(?:\s+--\S+(?:\s+/\S+)?)*\s+` + script.Command + `\b|gresgen/` + script.Name + `\b`
	if script == HealthCheck {
		calls += `|\bcheck_gresgen\b`
	}
	return &scriptSearch{Script: script, calls: regexp.MustCompile(calls), paths: regexp.MustCompile(`(?:^|[\s"'=(;])(/[\w./*+-]+)`)}
}

func (s *scriptSearch) isOurs(path string) bool {
	return filepath.Base(path) == s.Name && strings.Contains(filepath.Dir(path), "gresgen")
}

// visit takes a file, a folder such as prolog.d, or a glob.
func (s *scriptSearch) visit(pattern string, depth int) {
	const maxDepth, maxFiles = 2, 200
	if strings.HasSuffix(strings.TrimSuffix(pattern, "/"), ".d") {
		pattern = filepath.Join(pattern, "*")
	}
	paths := []string{pattern}
	if strings.ContainsAny(pattern, "*?[") {
		paths, _ = filepath.Glob(pattern) // A malformed pattern has no files.
	}
	for _, path := range paths {
		s.files++
		if depth > maxDepth || s.files > maxFiles {
			return
		}
		target, _ := os.Readlink(path) // It is "" for what is no link.
		info, err := os.Stat(path)
		isFile := err == nil && info.Mode().IsRegular() // Opening a pipe would block.
		switch {
		case s.isOurs(path) || s.isOurs(target):
			s.found = true
			if !isFile || info.Mode()&0o111 == 0 {
				s.missing = path
			}
		case isFile && (depth == 0 || info.Mode()&0o111 != 0 || strings.HasSuffix(path, ".sh")):
			s.read(path, depth)
		}
	}
}

func (s *scriptSearch) read(path string, depth int) {
	file, err := fileio.Read(path, 1)
	if err != nil || strings.ContainsRune(file.Text, 0) {
		return
	}
	for line := range strings.Lines(file.Text) {
		code, _, _ := strings.Cut(" "+strings.TrimSpace(line), " #")
		s.found = s.found || s.calls.MatchString(code)
		for _, match := range s.paths.FindAllStringSubmatch(code, -1) {
			s.visit(match[1], depth+1)
		}
	}
}

// RunsPrologAtAllocation reports whether PrologFlags has Alloc, or a flag that implies it.
func (s Settings) RunsPrologAtAllocation() bool {
	return ImpliesAlloc(s.Get("prologflags").Value)
}

// ImpliesAlloc goes by what holds in every release. DeferBatch implies it only in the latest.
func ImpliesAlloc(prologFlags string) bool {
	return slices.ContainsFunc(strings.Fields("Alloc Contain ForceRequeueOnFail NoHold RunInJob X11"), Setting{Value: prologFlags}.Has)
}

// SeveralScriptsFrom is the release from which Slurm runs every Prolog and Epilog of slurm.conf. Before it, only the last one counts.
const SeveralScriptsFrom gres.Release = "24.05"

// IsController reports whether slurm.conf names this machine as a controller.
func (s Settings) IsController() bool {
	for _, setting := range slices.Concat(s.All("slurmctldhost"), s.All("controlmachine"), s.All("backupcontroller")) {
		for _, host := range setting.Items() {
			name, _, _ := strings.Cut(host, "(")
			if name == hostname() || name == shortHostname() || name == "localhost" {
				return true
			}
		}
	}
	return false
}
