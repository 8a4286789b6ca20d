package patch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// FindScripts returns the folder of the prolog and epilog that were installed with a program, which is PREFIX/bin/gresgen.
// A program that came without them, as from `go install`, takes those below one of the other prefixes.
func FindScripts(program string, otherPrefixes ...string) (string, error) {
	var tried []string
	for _, prefix := range append([]string{filepath.Dir(filepath.Dir(program))}, otherPrefixes...) {
		dir := filepath.Join(prefix, "libexec/gresgen")
		if !isProgram(dir+"/prolog") || !isProgram(dir+"/epilog") {
			tried = append(tried, dir)
			continue
		}
		if !gres.IsWord(dir) {
			return "", fmt.Errorf("the scripts' folder %q cannot stand in slurm.conf; install gresgen under a plainer path", dir)
		}
		return dir, nil
	}
	slices.Sort(tried)
	return "", fmt.Errorf("found no prolog and epilog to run in %s, and Slurm drains every node whose script is missing; "+
		"install gresgen from its package or with `make install`", strings.Join(slices.Compact(tried), " or "))
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// planScripts returns the settings that have Slurm run the scripts in a folder, beside the site's own.
func planScripts(today *version, members []*merge.Member, dir string, notes *notes) (settings []string) {
	// Each slurmd reads slurm.conf itself, and an old one would drop the site's script for ours.
	release := today.Policy.SlurmRelease
	for _, m := range members {
		if m.Release != "" && (release == "" || m.Release < release) {
			release = m.Release
		}
	}
	for _, script := range []site.Script{site.Prolog, site.Epilog} {
		if ours := filepath.Join(dir, script.Name); needsScript(today, script, ours, release, notes) {
			settings = append(settings, script.Key+"="+ours)
		}
	}
	notes.review(nil, "every node runs the scripts in "+dir+", those without GPUs too, "+
		"and Slurm drains one that lacks them at its first job", "first install gresgen on every node, under the same path")
	if objection := fileio.Objection(dir + "/prolog"); objection != "" {
		notes.review(nil, "Slurm runs the scripts as root, but "+objection, "install gresgen where only root can write")
	}
	for _, key := range []string{"PrologEpilogTimeout", "PrologTimeout", "EpilogTimeout"} {
		value, _ := today.setting(key)
		if seconds, err := strconv.Atoi(value); err == nil && seconds < 60 {
			notes.review(nil, "gresgen's scripts can take nearly a minute beside a failing GPU, "+
				"and Slurm drains the node after "+key+"="+value, "raise it to 60")
		}
	}
	flags, _ := today.setting("prologflags")
	if !site.ImpliesAlloc(flags) {
		notes.change(nil, "with PrologFlags=Alloc, every prolog runs on all of a job's nodes when they are allocated, "+
			"and not at the first step", "")
		settings = append(settings, "PrologFlags="+strings.TrimLeft(strings.TrimRight(flags, ",")+",Alloc", ","))
	}
	return settings
}

// needsScript reports whether our script is to get a line of its own. If it cannot have one, a note says what to do instead.
func needsScript(today *version, script site.Script, ours string, release gres.Release, notes *notes) bool {
	key := script.Key
	var theirs []string
	for _, l := range today.lines {
		for _, p := range l.Pairs {
			if strings.EqualFold(p.Key, key) && p.Value != "" {
				theirs = append(theirs, p.Value)
			}
		}
	}
	if len(theirs) == 0 {
		return true
	}
	last := key + "=" + theirs[len(theirs)-1]
	if release != "" && release < site.SeveralScriptsFrom {
		theirs = theirs[len(theirs)-1:]
	}
	allRead := true
	for _, value := range theirs {
		pattern := value
		if !filepath.IsAbs(value) { // A configless site keeps its scripts beside slurm.conf.
			pattern = today.Config.Beside(value)
		}
		call := script.FindCall(pattern)
		allRead = allRead && !call.HasUnread
		switch {
		case fileio.Same(pattern, ours):
		case call.Missing == pattern && strings.HasSuffix(value, "/libexec/gresgen/"+script.Name):
			notes.review(nil, fmt.Sprintf("%s=%.200s is not on this machine, and Slurm drains a node that lacks it", key, value),
				"if the nodes have gresgen where this machine has, write "+key+"="+ours)
		case call.By != "" && call.Missing != pattern:
			notes.review(nil, fmt.Sprintf("no %s is added, because %.200s already runs gresgen's", key, call.By), "")
		default:
			continue
		}
		return false
	}
	if release >= site.SeveralScriptsFrom {
		notes.change(nil, fmt.Sprintf("gresgen's %s runs after yours", script.Name),
			"make sure that no slurmd is older than "+string(site.SeveralScriptsFrom)+", since it would run only gresgen's")
		if !allRead {
			notes.review(nil, fmt.Sprintf("your %s cannot be read here, so it may already run gresgen's", key),
				"if it does, remove that call")
		}
		return true
	}
	why, remedy := fmt.Sprintf("Slurm %s runs only one %s", release, key), howToCall(theirs[len(theirs)-1], ours)
	if release == "" {
		why = fmt.Sprintf("Slurm's release is unknown, and before %s it runs only one %s", site.SeveralScriptsFrom, key)
		remedy += "; or give --slurm-release"
	}
	if !allRead {
		why += "; yours cannot be read here"
	}
	notes.skip(nil, fmt.Sprintf("%.200s, because %s", last, why), remedy)
	return false
}

// howToCall says how the site's script, or its pattern for several, comes to run ours last.
func howToCall(theirs, ours string) string {
	dir, name := filepath.Split(theirs)
	switch {
	case !strings.ContainsAny(theirs, "*?["):
		return "on every node, add the line `" + ours + "` to your script, after its own work, and keep its exit status"
	case strings.Count(name, "*") == 1 && !strings.ContainsAny(name, "?[") && !strings.ContainsAny(dir, "*?["):
		// Slurm runs the files in reverse order of their names.
		return "on every node, run `ln -s " + ours + " " + dir + strings.Replace(name, "*", "00-gresgen", 1) + "`"
	}
	return "on every node, link to " + ours + " under a name that your pattern matches"
}
