// Package config reads the settings, and makes the parts of the program from them.
package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/vendors"
)

// Settings is what the files and flags can set.
type Settings struct {
	detect.Options
	health.Rules
	nodeName, slurmConf, scontrol string
	followSlurm                   bool
	stored.Nodes
	// timeout is 0 and wait is nil unless they were set, as their defaults depend on the command.
	timeout                   time.Duration
	wait                      *time.Duration
	slurmTimeout, ReadTimeout time.Duration
	Interval                  time.Duration
	Listen, Textfile          string
	usageGroup                string
	// usageDir is "" unless it was set, as its default follows state_dir.
	usageDir                 string
	UsageInterval, usageKeep time.Duration

	Mistakes []Mistake
	// Slurm follows from the settings above, once LocateSlurm has run.
	Slurm site.Source
}

const defaultTimeout = 10 * time.Second

// Defaults returns the settings of a node without any file.
func Defaults() *Settings {
	return &Settings{
		Options: detect.Options{Source: detect.Auto, Policy: gres.Policy{Types: map[string]string{}}},
		Rules: health.Rules{
			Rules: signal.Rules{Sightings: 2, UncorrectableLimit: 1, CorrectableLimit: 1, RetiredPageLimit: 1,
				KernelLog: "/dev/kmsg"},
			QuietPeriod: 10 * time.Minute, Recheck: time.Second, EpilogWait: 5 * time.Second,
			MaxReturns: 2, ReturnWindow: 7 * day, ReturnTestTimeout: 30 * time.Minute,
		},

		scontrol: "scontrol", followSlurm: true,
		Nodes:        stored.Nodes{RunDir: "/run/gresgen", StateDir: "/var/lib/gresgen"},
		slurmTimeout: 3 * time.Second, ReadTimeout: time.Second, Interval: 30 * time.Second,
		UsageInterval: 10 * time.Second, usageKeep: 400 * day, usageGroup: record.DefaultGroup,
	}
}

// Set gives a key a value, as a flag does.
func (s *Settings) Set(key, value string) error { return s.keys()[key](value) }

// keys has a parser for each key of the settings file. A flag goes through the parser of its key.
func (s *Settings) keys() parsers {
	p := &s.Policy
	keys := parsers{
		"source":   Choice(&s.Source, "auto", "kernel", "rsmi"),
		"rsmi_lib": plain(&s.RSMILib),
		"nvml_lib": plain(&s.NVMLLib),

		"vendor":         orAuto(&p.Vendor, Choice(&p.Vendor, slices.Concat([]string{"auto"}, vendors.Names(), []string{"all"})...)),
		"exclude":        list(&p.Exclude, isDeviceName),
		"include":        list(&p.Include, isDeviceName),
		"force_exclude":  boolean(&p.ForceExclude),
		"features":       list(&p.Features, gres.IsWord),
		"shards":         optional(&p.ShardsPerGPU, number),
		"cores":          negated(&p.OmitCores),
		"links":          links(p),
		"autodetect_off": orAuto(&p.AutoDetectOff, Choice(&p.AutoDetectOff, "auto", "node", "global", "none")),

		"follow_slurm":  boolean(&s.followSlurm),
		"node_name":     nodeName(&s.nodeName),
		"slurm_release": orAuto(&p.SlurmRelease, release(&p.SlurmRelease)),
		"slurm_conf":    plain(&s.slurmConf),
		"scontrol":      required(&s.scontrol),
		"dir":           required(&s.RunDir),
		"state_dir":     required(&s.StateDir),

		"timeout":         orAuto(&s.timeout, Duration(&s.timeout, time.Millisecond)),
		"wait":            optional(&s.wait, Duration),
		"library_timeout": orAuto(&s.LibraryTimeout, Duration(&s.LibraryTimeout, time.Millisecond)),
		"slurm_timeout":   Duration(&s.slurmTimeout, time.Millisecond),
		"read_timeout":    Duration(&s.ReadTimeout, 10*time.Millisecond),
	}
	maps.Copy(keys, s.runtimeKeys())
	return keys
}

// listKeys are the settings that take a list.
var listKeys = []string{"exclude", "include", "features", "drain_xids", "ignore_xids", "network_cards"}

// runtimeKeys are the settings that cannot change the fragment.
func (s *Settings) runtimeKeys() parsers {
	return parsers{
		"drain":               boolean(&s.Drain),
		"undrain":             boolean(&s.Undrain),
		"reboot":              boolean(&s.Reboot),
		"max_returns":         number(&s.MaxReturns, 0),
		"return_window":       Duration(&s.ReturnWindow, time.Second),
		"return_test":         absolutePath(&s.ReturnTest),
		"return_test_timeout": Duration(&s.ReturnTestTimeout, time.Millisecond),
		"quiet_period":        Duration(&s.QuietPeriod, 0),
		"max_drained":         optional(&s.MaxDrained, number),
		"sightings":           number(&s.Sightings, 2),
		"recheck":             Duration(&s.Recheck, 0),
		"drain_uncorrectable": boolean(&s.DrainUncorrectable),
		"drain_mismatch":      boolean(&s.DrainMismatch),
		"drain_network":       boolean(&s.DrainNetwork),
		"drain_xids":          numbers(&s.DrainXids),
		"ignore_xids":         numbers(&s.IgnoreXids),
		"kernel_log":          required(&s.KernelLog),
		"epilog_wait":         Duration(&s.EpilogWait, 0),
		"uncorrectable_limit": number(&s.UncorrectableLimit, 1),
		"correctable_limit":   number(&s.CorrectableLimit, 1),
		"retired_page_limit":  number(&s.RetiredPageLimit, 1),
		"network_cards":       networkCards(&s.Cards),
		"interval":            Duration(&s.Interval, time.Millisecond),
		"listen":              plain(&s.Listen),
		"textfile":            plain(&s.Textfile),
		"usage_dir":           orAuto(&s.usageDir, plain(&s.usageDir)),
		"usage_interval":      Duration(&s.UsageInterval, 10*time.Millisecond),
		"usage_keep":          days(&s.usageKeep),
		"usage_group":         groupName(&s.usageGroup),
	}
}

// setType takes a line of [types].
func (s *Settings) setType(name, value string) error {
	// Slurm reads a type that starts with a digit as a count, unless more than a unit follows.
	if !gres.IsWord(value) || len(strings.TrimLeft(value, "0123456789")) < 2 && value[0] <= '9' {
		return errors.New("must be a word of letters, digits and _.-+")
	}
	s.Policy.Types[name] = value
	return nil
}
