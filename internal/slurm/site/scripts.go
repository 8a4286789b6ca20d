package site

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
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
		call := script.FindCall(path)
		if script == HealthCheck && call.By == "" && strings.HasPrefix(filepath.Base(path), "nhc") {
			call = script.FindCall("/etc/nhc/*.conf")
		}
		if call.Missing != "" || call.By != "" && !use.IsNamed() {
			use = ScriptUse{setting, call.Missing}
		}
	}
	return use
}

// RunsPrologAtAllocation reports whether PrologFlags has Alloc, or a flag that implies it.
func (s Settings) RunsPrologAtAllocation() bool {
	return ImpliesAlloc(s.Get("prologflags").Value)
}

// MaySkipProlog reports whether Slurm starts an occasional job without its prolog. That was seen on 22.05, and not on 24.11.
func (s Settings) MaySkipProlog(release gres.Release) bool {
	return release != "" && release <= "22.05" && s.Get("prologflags").Has("NoHold")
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
