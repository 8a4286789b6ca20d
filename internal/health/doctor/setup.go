package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/wording"
)

// Part is one of the things that gresgen can do for a site.
type Part struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail,omitempty"`
	// Next is the next step, or "" if there is none.
	Next string `json:"next,omitempty"`
}

// State is how far a part is set up.
type State string

// The states.
const (
	On     State = "on"
	HalfOn State = "half-on"
	Off    State = "off"
	// Unknown is for a part that slurm.conf turns on, where that cannot be read.
	Unknown State = "unknown"
)

// setUp is all that is known of the site's set-up.
type setUp struct {
	health.Rules
	Outputs
	// fragment has the findings of the hook and the fragment. byHand is set if gres.conf does without them.
	fragment []gres.Finding
	byHand   bool

	hasRecord, hasDaemon, daemonExports bool
	// textfileTrouble says why the textfile cannot be written, or is "".
	textfileTrouble string

	conf                              site.Settings
	prolog, epilog, healthCheck, mail site.ScriptUse
	isNode, isController              bool
	release                           gres.Release
	// scriptDir is where this machine has the scripts.
	scriptDir string

	findings []gres.Finding
}

const (
	startDaemon = "run `systemctl enable --now gresgen`"
	addScripts  = "apply the patch from `gresgen merge --format patch --scripts`"
)

func (s *setUp) parts() []Part {
	s.reportMissingScripts()
	return []Part{s.gresConf(), s.draining(), s.returning(), s.records(), s.mailing(), s.metrics()}
}

// noEffect is a part with a setting that can have no effect, which is also a finding.
func (s *setUp) noEffect(name, message, remedy string) Part {
	s.findings = append(s.findings, gres.Finding{Severity: gres.Warning, Code: codes.NoEffect, Message: message, Remedy: remedy})
	return Part{name, HalfOn, message, remedy}
}

func (s *setUp) reportMissingScripts() {
	for _, c := range []struct {
		site.Script
		use      site.ScriptUse
		runsHere bool
		harm     string
	}{
		{site.Prolog, s.prolog, s.isNode, "the next job can drain the node"},
		{site.Epilog, s.epilog, s.isNode, "the next job can drain the node"},
		{site.HealthCheck, s.healthCheck, s.isNode, "it checks nothing"},
		{site.Mail, s.mail, s.isController, "no mail is sent"},
	} {
		if c.use.Missing == "" || !c.runsHere {
			continue
		}
		remedy := "install gresgen's scripts there"
		if ours := s.scriptDir + "/" + c.Name; runnable(ours) == nil {
			remedy = "this machine has it as " + ours
		}
		message := fmt.Sprintf("%s leads to %s, which is not there or not executable, so %s", c.Key, c.use.Missing, c.harm)
		s.findings = append(s.findings, gres.Finding{Severity: gres.Error, Code: codes.ScriptMissing, Position: c.use.Position,
			Message: wording.Printable(message), Remedy: remedy})
	}
}

func (s *setUp) gresConf() Part {
	const name = "gres.conf"
	has := func(code string) bool {
		return slices.ContainsFunc(s.fragment, func(f gres.Finding) bool { return f.Code == code })
	}
	trouble := slices.IndexFunc(s.fragment, func(f gres.Finding) bool {
		return f.Severity == gres.Error ||
			slices.Contains([]string{codes.HookMissing, codes.FragmentUnincluded, codes.FragmentStale}, f.Code)
	})
	switch {
	case s.byHand:
		return Part{name, Off, "it has its own GPU lines, or AutoDetect", "apply the patch from `gresgen merge --format patch`"}
	case has(codes.HookMissing) && has(codes.FragmentUnincluded):
		return Part{name, Off, "", s.fragment[trouble].Remedy}
	case trouble >= 0:
		return Part{name, HalfOn, s.fragment[trouble].Message, s.fragment[trouble].Remedy}
	}
	return Part{Name: name, State: On}
}

// checkInterval is the time between two runs of our health check, or 0 if Slurm does not repeat it.
func (s *setUp) checkInterval() time.Duration {
	seconds, _ := strconv.Atoi(s.conf.Get("healthcheckinterval").Value) // Without a number, Slurm runs none.
	if !s.healthCheck.Runs() || s.conf.Get("healthchecknodestate").Has("START_ONLY") {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// watcher names what runs the passes, or is "".
func (s *setUp) watcher() string {
	switch {
	case s.hasDaemon:
		return "the daemon"
	case s.checkInterval() > 0:
		return "HealthCheckProgram"
	}
	return ""
}

func (s *setUp) noWatcher() (why, remedy string) {
	if s.healthCheck.Runs() {
		return "no daemon runs, and Slurm does not repeat HealthCheckProgram", "set HealthCheckInterval in slurm.conf, or " + startDaemon
	}
	return "no daemon runs", startDaemon
}

func (s *setUp) draining() Part {
	const name = "draining"
	why, remedy := s.noWatcher()
	switch {
	case !s.Drain:
		return Part{name, Off, "", "set drain = yes"}
	case s.watcher() == "" && s.prolog.Runs() && s.epilog.Runs():
		return s.noEffect(name, "drain = yes acts only before and after a job, because "+why, remedy)
	case s.watcher() == "":
		return s.noEffect(name, "drain = yes, but "+why, remedy)
	case !s.hasRecord && s.DrainNetwork:
		return s.noEffect(name, "drain_network = yes, but no record says which ports should be up", "run `gresgen accept`")
	case !s.hasRecord:
		return Part{name, On, "by " + s.watcher(), "run `gresgen accept`, so that a node which boots without a GPU can name it"}
	}
	return Part{Name: name, State: On, Detail: "by " + s.watcher()}
}

func (s *setUp) returning() Part {
	const name, both = "returning", "set drain = yes and undrain = yes"
	states := s.conf.Get("healthchecknodestate")
	checksDrained := states.Has("ANY") || states.Has("IDLE") || states.Value == "" || strings.EqualFold(states.Value, "CYCLE")
	switch {
	case !s.Undrain && !s.Reboot && s.ReturnTest == "":
		return Part{name, Off, "", map[bool]string{true: "set undrain = yes", false: both}[s.Drain]}
	case !s.Drain || !s.Undrain:
		return s.noEffect(name, "undrain, reboot and return_test do nothing unless drain and undrain are both on", both)
	case s.watcher() == "": // Draining has reported that.
		why, remedy := s.noWatcher()
		return Part{name, HalfOn, why, remedy}
	case !s.hasDaemon && !checksDrained:
		return s.noEffect(name, "undrain = yes, but HealthCheckNodeState leaves out drained nodes", "add IDLE to it, or "+startDaemon)
	case !s.hasDaemon && s.QuietPeriod > 0 && s.checkInterval() > s.QuietPeriod*2/3:
		return s.noEffect(name, "undrain = yes, but HealthCheckInterval is too long for a quiet_period of "+s.QuietPeriod.String(),
			"lower it to half of that, or "+startDaemon)
	case !s.hasDaemon && s.ReturnTest != "":
		return Part{name, On, "HealthCheckProgram ends return_test within a minute", startDaemon}
	case !s.Reboot:
		return Part{name, On, "after your reboot or repair", "set reboot = yes"}
	}
	return Part{Name: name, State: On, Detail: "with a reboot"}
}

func (s *setUp) records() Part {
	const name = "records"
	switch prolog, epilog := s.prolog.IsNamed(), s.epilog.IsNamed(); {
	case s.conf.Path == "":
		return Part{name, Unknown, "there is no slurm.conf here", ""}
	case !prolog && !epilog && s.hasOwnUsageDir():
		return s.noEffect(name, "usage_dir is set, but Slurm runs neither gresgen's prolog nor its epilog", addScripts)
	case !prolog && !epilog:
		return Part{name, Off, "", addScripts}
	case !epilog:
		return s.noEffect(name, "Slurm runs gresgen's prolog without its epilog, so no job's record is complete", addScripts)
	case !prolog:
		return s.noEffect(name, "Slurm runs gresgen's epilog without its prolog, so no job is measured", addScripts)
	case !s.isNode:
		return Part{name, On, "on the nodes", ""}
	case !s.prolog.Runs() || !s.epilog.Runs():
		return Part{name, HalfOn, "a script is missing", "install it, or correct its path in slurm.conf"}
	case len(s.Backlog) > 0:
		s.findings = append(s.findings, s.Backlog...)
		return Part{name, HalfOn, s.Backlog[0].Message, s.Backlog[0].Remedy}
	case !s.hasDaemon:
		return Part{name, HalfOn, "without the daemon, nothing samples a job's GPUs", startDaemon}
	case !s.conf.RunsPrologAtAllocation():
		return Part{name, HalfOn, "the time before a job's first step on the node is not seen", "add Alloc to PrologFlags in slurm.conf"}
	case s.conf.MaySkipProlog(s.release):
		return Part{name, HalfOn, "with NoHold, this Slurm skips the prolog of an occasional job", "replace it by Alloc in PrologFlags"}
	case !s.hasOwnUsageDir():
		return Part{name, On, "they can be read only on this node", "set usage_dir to a folder that the login nodes share"}
	}
	return Part{Name: name, State: On, Detail: "in " + s.UsageDir}
}

func (s *setUp) hasOwnUsageDir() bool { return s.UsageDir != "" }

func (s *setUp) mailing() Part {
	const name = "mail"
	switch {
	case s.conf.Path == "":
		return Part{name, Unknown, "there is no slurm.conf here", ""}
	case !s.mail.IsNamed() && s.conf.Get("mailprog").Value != "":
		return Part{name, Off, "MailProg is your own",
			"link /etc/gresgen/mailprog to it, and set MailProg=" + s.scriptDir + "/" + site.Mail.Name}
	case !s.mail.IsNamed():
		return Part{name, Off, "", "add to slurm.conf: MailProg=" + s.scriptDir + "/" + site.Mail.Name}
	case s.isController && !s.mail.Runs():
		return Part{name, HalfOn, "the script is missing", "install it, or correct its path in slurm.conf"}
	case !s.prolog.IsNamed() || !s.epilog.IsNamed():
		return s.noEffect(name, "MailProg is gresgen's, but there are no records to report", addScripts)
	case !s.hasOwnUsageDir() && (!s.isController || !s.isNode):
		return s.noEffect(name, "MailProg is gresgen's, but the controller cannot read the nodes' records",
			"set usage_dir to a folder that the nodes and the controller share")
	}
	if user := s.conf.Get("slurmuser").Value; !slices.Contains([]string{"", "root", "slurm"}, user) {
		return Part{name, On, "sent by the controller", "make sure that " + user + " is in usage_group, or the mail has no report"}
	}
	return Part{Name: name, State: On, Detail: "sent by the controller"}
}

func (s *setUp) metrics() Part {
	const name = "metrics"
	why, remedy := s.noWatcher()
	var places []string
	for _, place := range []string{s.Listen, s.Textfile} {
		if place != "" {
			places = append(places, place)
		}
	}
	switch {
	case s.textfileTrouble != "":
		f := gres.Finding{Severity: gres.Warning, Code: codes.Textfile, Message: wording.Printable(s.textfileTrouble),
			Remedy: "set textfile to a file in node_exporter's folder, outside /tmp, /usr, /boot and /etc"}
		s.findings = append(s.findings, f)
		return Part{name, HalfOn, f.Message, f.Remedy}
	case places == nil && s.daemonExports:
		return Part{Name: name, State: On, Detail: "by the daemon's flags"}
	case places == nil:
		return Part{name, Off, "", "set textfile or listen"}
	case s.Listen != "" && !s.hasDaemon:
		return s.noEffect(name, "listen is set, but no daemon runs", startDaemon)
	case s.watcher() == "":
		return s.noEffect(name, "textfile is set, but "+why, remedy)
	}
	return Part{Name: name, State: On, Detail: "at " + strings.Join(places, " and ")}
}
