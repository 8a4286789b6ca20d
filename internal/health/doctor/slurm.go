package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

func firstMatch(patterns ...string) string {
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(pattern); len(matches) > 0 { // A bad pattern matches nothing.
			return matches[0]
		}
	}
	return ""
}

// slurmPlugin tells whether AutoDetect=rsmi could work. That matters only to a site that still uses it.
func (d Doctor) slurmPlugin(conf *slurmconf.GresConf) Step {
	step := Step{Name: codes.StepSlurmPlugin}
	plugins := []string{
		"/usr/lib64/slurm/gpu_rsmi.so", "/usr/lib/*/slurm*/gpu_rsmi.so",
		"/usr/lib/slurm/gpu_rsmi.so", "/usr/local/lib*/slurm/gpu_rsmi.so",
	}
	slurmd, err := exec.LookPath("slurmd")
	if err == nil && !strings.HasPrefix(slurmd, "/usr/sbin/") && !strings.HasPrefix(slurmd, "/sbin/") {
		plugins = []string{filepath.Dir(filepath.Dir(slurmd)) + "/lib*/slurm/gpu_rsmi.so"}
	}
	// The plugin asks the loader for the unversioned name only.
	var libraries []string
	for _, dir := range dl.LoaderDirs("") {
		libraries = append(libraries, dir+"/librocm_smi64.so")
	}
	plugin, library := firstMatch(plugins...), firstMatch(libraries...)
	switch {
	case plugin == "":
		step.Summary = "this Slurm has no rsmi plugin"
	case library == "":
		step.Summary = "the plugin cannot load its library: no unversioned librocm_smi64.so on the loader's path"
	default:
		step.Summary = "the plugin would load " + library
		return step
	}
	if conf != nil {
		if mode, _ := conf.AutoDetect(); mode == "rsmi" {
			step.report(gres.Error, codes.AutoDetect, "gres.conf has AutoDetect=rsmi, which cannot work here",
				"replace it with: Include "+d.Dir.Fragment())
			return step
		}
	}
	step.Summary += "; gresgen does not need it"
	return step
}

// byHand reports whether the site lists its GPUs itself, as with the output of `gresgen merge`.
func (d Doctor) byHand(conf *slurmconf.GresConf) bool {
	if conf == nil || conf.Includes(d.Dir.Fragment()) {
		return false
	}
	mode, _ := conf.AutoDetect()
	return mode != "" || len(conf.GPUs(nil)) > 0
}

var hookLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^\s*ExecStartPre\s*=.*gresgen\b.*\bapply\b`) })

func (d Doctor) hookStep(conf *slurmconf.GresConf) Step {
	step := Step{Name: codes.StepHook, Summary: "not installed"}
	seen := map[string]bool{} // An earlier folder masks a file of the same name.
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
		files, _ := filepath.Glob(dir + "/systemd/system/slurmd.service.d/*.conf") // The pattern is valid.
		for _, file := range append(files, dir+"/systemd/system/slurmd.service") {
			content, err := os.ReadFile(file)
			if err != nil || seen[filepath.Base(file)] {
				continue
			}
			seen[filepath.Base(file)] = true
			if hookLine().Match(content) {
				step.Summary = file
				return step
			}
		}
	}
	if !d.byHand(conf) {
		step.report(gres.Warning, codes.HookMissing, "slurmd's unit does not run `gresgen apply`, so the fragment is empty after a reboot",
			"install gresgen-slurmd, or run `gresgen apply` before slurmd in your own way")
	}
	return step
}

func (d Doctor) fragment(ctx context.Context, v inspect.View, conf *slurmconf.GresConf, confErr error, detected bool) Step {
	path := d.Dir.Fragment()
	step := Step{Name: codes.StepFragment, Summary: path}
	switch {
	case d.byHand(conf):
		step.Summary = "not used; gres.conf has its own GPU lines, or AutoDetect"
		return step
	case errors.Is(confErr, check.ErrNoGresConf):
		step.report(gres.Warning, codes.FragmentUnincluded, "there is no gres.conf here to tell whether it is included",
			"in the controller's gres.conf, write: Include "+path)
	case confErr != nil:
		step.report(gres.Error, codes.Syntax, confErr.Error(), "fix the file")
	case !conf.Includes(path) && len(v.Node.GPUs) > 0:
		step.report(gres.Error, codes.FragmentUnincluded, "gres.conf does not include it, so Slurm has no GPUs",
			"add to "+v.Site.Config.Beside("gres.conf")+": Include "+path)
	case !conf.Includes(path):
		step.Summary = "not needed"
		return step
	}
	written, err := slurmconf.ReadGresConf(path, v.Node.Name, nil)
	if err != nil {
		severity := gres.Warning
		if conf != nil && conf.Includes(path) {
			severity = gres.Error
		}
		step.report(severity, codes.FragmentStale, err.Error(), "run `gresgen apply`")
		return step
	}
	if !detected || v.Partial {
		return step
	}
	best := check.Judge{View: v, Policy: d.Options.Policy, Devices: check.Live(d.Machine), Path: path}.Best(ctx)
	wanted, _ := slurmconf.ReadGresConf(path, v.Node.Name, map[string]string{path: best.Fragment}) // We wrote this text, so it parses.
	upgraded := check.Upgraded(d.Dir.Node(nil), v)
	const remedy = "restart slurmd, whose hook writes it again"
	switch {
	case !slices.EqualFunc(written.Records, wanted.Records, sameButForLinks):
		step.report(gres.Error, codes.FragmentStale, "it differs from what the hook would write now", remedy)
	case !slices.EqualFunc(written.Records, wanted.Records, same) && upgraded == nil:
		step.report(gres.Warning, codes.FragmentStale, "its Links differ from what the hook would write now", remedy)
	case step.Findings == nil && upgraded == nil:
		step.Summary += ", included and current"
	}
	step.Findings = slices.Concat(step.Findings, upgraded, best.Notes)
	return step
}

func same(a, b slurmconf.Record) bool { return a.String() == b.String() }

func sameButForLinks(a, b slurmconf.Record) bool {
	a.Links, b.Links = "", ""
	return same(a, b)
}

// slurm gives the controller's verdict, and check's explanation of it.
func (d Doctor) slurm(ctx context.Context, v inspect.View, conf *slurmconf.GresConf, status phase.Status) Step {
	step := Step{Name: codes.StepSlurm, Findings: slurmconf.CheckDeclared(v.Node)}
	if conf != nil && (d.byHand(conf) || len(conf.Records) > 0) && !v.Partial {
		var err error
		step.Findings, err = check.Files(ctx, check.Live(d.Machine), v, conf)
		if err != nil {
			step.report(gres.Error, codes.Syntax, err.Error(), "fix the file")
		}
		check.ShareRemedy(step.Findings, check.Upgraded(d.Dir.Node(nil), v), d.Dir.Fragment())
	}
	power := check.PowerSaving(v.Site.Settings(), []string{v.Node.Name}, v.Node.SlurmRelease, d.Health.Draining(ctx))
	step.Findings = append(step.Findings, power...)
	node, err := d.Control.Node(ctx, v.Node.Name)
	switch {
	case errors.Is(err, scontrol.ErrNoSlurm):
		step.Summary = err.Error()
	case err != nil:
		step.Summary = "the controller did not report the node's state"
		step.report(gres.Warning, codes.SlurmUnreachable, err.Error(), "try `scontrol ping` and `scontrol show node "+v.Node.Name+"`")
	default:
		step.Summary = fmt.Sprintf("%s is %s with Gres=%s, on Slurm %s",
			node.Name, strings.Join(node.State, "+"), gres.Resources(node.Gres),
			cmp.Or(v.Site.Release, v.Node.SlurmRelease, "of an unknown release"))
		if node.Reason != "" {
			remedy := "once the cause is fixed, restart slurmd and run `scontrol update nodename=" + v.Node.Name + " state=resume`"
			if status.Phase != phase.InService {
				remedy = status.Next
			}
			step.report(gres.Warning, codes.NodeDrained, "the node's reason is: "+node.Reason, remedy)
		}
	}
	step.Summary = wording.Printable(step.Summary)
	return step
}
