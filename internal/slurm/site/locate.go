package site

import (
	"cmp"
	"net"
	"os"
	"strings"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// runningCache is where a running configless slurmd shows the controller's files. systemd removes it when slurmd stops.
var runningCache = "/run/slurm/conf/slurm.conf"

// usualSpoolDirs are the values of SlurmdSpoolDir that Slurm and the distributions use by default.
var usualSpoolDirs = []string{"/var/spool/slurmd", "/var/spool/slurm/d", "/var/lib/slurm/slurmd"}

// Source is where this node's slurmd gets its configuration.
type Source struct {
	// Conf is the local slurm.conf, or "" on a configless node.
	Conf string
	// Name is the node's name, if a flag, a setting or `slurmd -N` gives it.
	Name    string
	Control scontrol.Client
	// Unfollowed is set by follow_slurm = no.
	Unfollowed bool
	// LastKnown may return nil.
	LastKnown func() *LastKnown

	// explicit is set if the user named Conf, which then must be readable.
	explicit bool
	// leftover is a local slurm.conf that slurmd passes over because of --conf-server.
	leftover     string
	skipGresConf bool
	reading      *slowRead
}

// Locate looks in the order that slurmd does. conf and name, which may be "", come first.
func Locate(conf, name string, control scontrol.Client) Source {
	env := slurmdEnvironment(firstFile("/etc/sysconfig/slurmd", "/etc/default/slurmd"))
	options := parseOptions(env("SLURMD_OPTIONS"))
	s := Source{
		Conf: conf, Name: cmp.Or(name, options.name), Control: control, explicit: conf != "",
		LastKnown: func() *LastKnown { return nil }, reading: &slowRead{},
	}
	local := cmp.Or(options.conf, env("SLURM_CONF"),
		firstFile("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf"))
	switch {
	case s.explicit:
	case options.server == "":
		s.Conf = local
	default:
		s.leftover = local
	}
	s.Control.Conf = s.Conf
	s.Control.Server = cmp.Or(env("SLURM_CONF_SERVER"), options.server) // In slurmd, too, the variable beats the option.
	return s
}

func firstFile(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Controller returns a client for the controller that slurmd reaches. Left alone, scontrol would prefer a leftover slurm.conf.
func (s Source) Controller() scontrol.Client {
	client := s.Control
	if s.leftover == "" {
		return client
	}
	// The cache has the site's way of authenticating, but may name a controller that slurmd has since been moved from.
	client.Conf = firstFile(runningCache)
	if client.Conf == "" {
		client.ConfText = minimalConf(client.Server)
	}
	return client
}

// minimalConf is enough of a slurm.conf to reach the controllers that --conf-server names.
func minimalConf(servers string) string {
	conf, port := "ClusterName=configless\n", "6817"
	for server := range strings.SplitSeq(servers, ",") {
		if host, given, err := net.SplitHostPort(server); err == nil {
			server, port = host, given
		}
		conf += "SlurmctldHost=" + strings.Trim(server, "[]") + "\n"
	}
	return conf + "SlurmctldPort=" + port + "\n"
}

// cache returns slurmd's copy of the controller's slurm.conf, or "". spoolDir is SlurmdSpoolDir, if the controller has told it.
func (s Source) cache(spoolDir string) string {
	if path := firstFile(runningCache); path != "" {
		return path
	}
	dirs := []string{spoolDir}
	if spoolDir == "" {
		dirs = append([]string{cmp.Or(s.LastKnown(), &LastKnown{}).SpoolDir}, usualSpoolDirs...)
	}
	expand := strings.NewReplacer("%n", s.Hardware().Name, "%h", shortHostname())
	for _, dir := range dirs {
		if path := firstFile(expand.Replace(dir) + "/conf-cache/slurm.conf"); dir != "" && path != "" {
			return path
		}
	}
	return ""
}

func hostname() string {
	name, _ := os.Hostname() // An empty name is refused later, with the remedy.
	return name
}

func shortHostname() string {
	short, _, _ := strings.Cut(hostname(), ".")
	return short
}
