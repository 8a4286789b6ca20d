package main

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
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/vendors"
)

// settings is what the files and flags can set.
type settings struct {
	detect.Options
	health.Rules
	nodeName, slurmConf, scontrol string
	followSlurm                   bool
	stored.Nodes
	// timeout is 0 and wait is nil unless they were set, as their defaults depend on the command.
	timeout                   time.Duration
	wait                      *time.Duration
	slurmTimeout, readTimeout time.Duration
	interval                  time.Duration
	listen, textfile          string
	// usageDir is "" unless it was set, as its default follows state_dir.
	usageDir                 string
	usageInterval, usageKeep time.Duration

	mistakes []settingError
	// slurm follows from the settings above.
	slurm site.Source
}

const defaultTimeout = 10 * time.Second

func defaultSettings() *settings {
	return &settings{
		Options: detect.Options{Source: detect.Auto, Policy: gres.Policy{Types: map[string]string{}}},
		Rules: health.Rules{
			Rules: signal.Rules{Sightings: 2, UncorrectableLimit: 1, CorrectableLimit: 1, RetiredPageLimit: 1,
				KernelLog: "/dev/kmsg"},
			QuietPeriod: 10 * time.Minute, MaxDrained: 10, Recheck: time.Second, EpilogWait: 5 * time.Second,
			MaxReturns: 2, ReturnWindow: 7 * day, ReturnTestTimeout: 30 * time.Minute,
		},

		scontrol: "scontrol", followSlurm: true,
		Nodes:        stored.Nodes{RunDir: "/run/gresgen", StateDir: "/var/lib/gresgen"},
		slurmTimeout: 3 * time.Second, readTimeout: time.Second, interval: 30 * time.Second,
		usageInterval: 10 * time.Second, usageKeep: 90 * day,
	}
}

// keys has a parser for each key of the settings file. A flag goes through the parser of its key.
func (s *settings) keys() parsers {
	p := &s.Policy
	keys := parsers{
		"source":   choice(&s.Source, "auto", "kernel", "rsmi"),
		"rsmi_lib": plain(&s.RSMILib),
		"nvml_lib": plain(&s.NVMLLib),

		"vendor":         orAuto(&p.Vendor, choice(&p.Vendor, slices.Concat([]string{"auto"}, vendors.Names(), []string{"all"})...)),
		"exclude":        list(&p.Exclude, isDeviceName),
		"include":        list(&p.Include, isDeviceName),
		"force_exclude":  boolean(&p.ForceExclude),
		"features":       list(&p.Features, gres.IsWord),
		"shards":         optional(&p.ShardsPerGPU, number),
		"cores":          negated(&p.OmitCores),
		"links":          links(p),
		"autodetect_off": orAuto(&p.AutoDetectOff, choice(&p.AutoDetectOff, "auto", "node", "global", "none")),

		"follow_slurm":  boolean(&s.followSlurm),
		"node_name":     nodeName(&s.nodeName),
		"slurm_release": orAuto(&p.SlurmRelease, release(&p.SlurmRelease)),
		"slurm_conf":    plain(&s.slurmConf),
		"scontrol":      required(&s.scontrol),
		"dir":           required(&s.RunDir),
		"state_dir":     required(&s.StateDir),

		"timeout":         orAuto(&s.timeout, duration(&s.timeout, time.Millisecond)),
		"wait":            optional(&s.wait, duration),
		"library_timeout": orAuto(&s.LibraryTimeout, duration(&s.LibraryTimeout, time.Millisecond)),
		"slurm_timeout":   duration(&s.slurmTimeout, time.Millisecond),
		"read_timeout":    duration(&s.readTimeout, 10*time.Millisecond),
	}
	maps.Copy(keys, s.runtimeKeys())
	return keys
}

// listKeys are the settings that take a list.
var listKeys = []string{"exclude", "include", "features", "drain_xids", "ignore_xids", "network_cards"}

// runtimeKeys are the settings that cannot change the fragment.
func (s *settings) runtimeKeys() parsers {
	return parsers{
		"drain":               boolean(&s.Drain),
		"undrain":             boolean(&s.Undrain),
		"reboot":              boolean(&s.Reboot),
		"max_returns":         number(&s.MaxReturns, 0),
		"return_window":       duration(&s.ReturnWindow, time.Second),
		"return_test":         absolutePath(&s.ReturnTest),
		"return_test_timeout": duration(&s.ReturnTestTimeout, time.Millisecond),
		"quiet_period":        duration(&s.QuietPeriod, 0),
		"max_drained":         number(&s.MaxDrained, 0),
		"sightings":           number(&s.Sightings, 2),
		"recheck":             duration(&s.Recheck, 0),
		"drain_uncorrectable": boolean(&s.DrainUncorrectable),
		"drain_mismatch":      boolean(&s.DrainMismatch),
		"drain_network":       boolean(&s.DrainNetwork),
		"drain_xids":          numbers(&s.DrainXids),
		"ignore_xids":         numbers(&s.IgnoreXids),
		"kernel_log":          required(&s.KernelLog),
		"epilog_wait":         duration(&s.EpilogWait, 0),
		"uncorrectable_limit": number(&s.UncorrectableLimit, 1),
		"correctable_limit":   number(&s.CorrectableLimit, 1),
		"retired_page_limit":  number(&s.RetiredPageLimit, 1),
		"network_cards":       networkCards(&s.Cards),
		"interval":            duration(&s.interval, time.Millisecond),
		"listen":              plain(&s.listen),
		"textfile":            plain(&s.textfile),
		"usage_dir":           orAuto(&s.usageDir, plain(&s.usageDir)),
		"usage_interval":      duration(&s.usageInterval, 10*time.Millisecond),
		"usage_keep":          duration(&s.usageKeep, time.Second),
	}
}

// setType takes a line of [types].
func (s *settings) setType(name, value string) error {
	// Slurm reads a type that starts with a digit as a count, unless more than a unit follows.
	if !gres.IsWord(value) || len(strings.TrimLeft(value, "0123456789")) < 2 && value[0] <= '9' {
		return errors.New("must be a word of letters, digits and _.-+")
	}
	s.Policy.Types[name] = value
	return nil
}
