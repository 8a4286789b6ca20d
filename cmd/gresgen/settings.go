package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/internal/site"
	"github.com/gresgen/gresgen/internal/vendors"
)

// settings is what the files and flags can set.
type settings struct {
	detect.Options
	health.Rules
	nodeName, slurmConf, scontrol string
	followSlurm                   bool
	runDir                        rundir.Dir
	stateDir                      string
	// timeout is 0 and wait is nil unless they were set, as their defaults depend on the command.
	timeout                   time.Duration
	wait                      *time.Duration
	slurmTimeout, readTimeout time.Duration
	interval                  time.Duration
	listen, textfile          string

	// slurm follows from the settings above.
	slurm site.Slurm
}

const defaultTimeout = 10 * time.Second

func defaultSettings() *settings {
	return &settings{
		Options: detect.Options{Source: detect.Auto, LibraryTimeout: 5 * time.Second, Policy: gres.Policy{Types: map[string]string{}}},
		Rules:   health.Rules{QuietPeriod: 10 * time.Minute, MaxDrained: 10, Sightings: 2, Recheck: time.Second, UncorrectableLimit: 1, CorrectableLimit: 1, RetiredPageLimit: 1},

		scontrol: "scontrol", followSlurm: true, runDir: "/run/gresgen", stateDir: "/var/lib/gresgen",
		slurmTimeout: 3 * time.Second, readTimeout: time.Second, interval: 30 * time.Second,
	}
}

// keys has a parser for each key of the settings file. A flag goes through the parser of its key.
func (s *settings) keys() map[string]func(value string) error {
	p := &s.Policy
	return map[string]func(string) error{
		"source":   choice(&s.Source, "auto", "kernel", "rsmi"),
		"rsmi_lib": plain(&s.RSMILib),
		"nvml_lib": plain(&s.NVMLLib),

		"vendor":        orAuto(&p.Vendor, choice(&p.Vendor, slices.Concat([]string{"auto"}, vendors.Names(), []string{"all"})...)),
		"exclude":       list(&p.Exclude, isDeviceName),
		"include":       list(&p.Include, isDeviceName),
		"force_exclude": boolean(&p.ForceExclude),
		"features":      list(&p.Features, gres.IsWord),
		"shards": orAuto(&p.ShardsPerGPU, func(value string) error {
			p.ShardsPerGPU = new(int)
			return number(p.ShardsPerGPU, 0)(value)
		}),
		"cores":          negated(&p.OmitCores),
		"links":          negated(&p.OmitLinks),
		"autodetect_off": orAuto(&p.AutoDetectOff, choice(&p.AutoDetectOff, "auto", "node", "global", "none")),

		"follow_slurm": boolean(&s.followSlurm),
		"node_name": func(value string) error {
			s.nodeName = value
			if value != "" && !gres.IsNodeName(value) {
				return errors.New("must be one node's name")
			}
			return nil
		},
		"slurm_conf": plain(&s.slurmConf),
		"scontrol":   required(&s.scontrol),
		"dir":        required(&s.runDir),
		"state_dir":  required(&s.stateDir),

		"timeout": orAuto(&s.timeout, duration(&s.timeout, time.Millisecond)),
		"wait": orAuto(&s.wait, func(value string) error {
			s.wait = new(time.Duration)
			return duration(s.wait, 0)(value)
		}),
		"library_timeout": duration(&s.LibraryTimeout, time.Millisecond),
		"slurm_timeout":   duration(&s.slurmTimeout, time.Millisecond),
		"read_timeout":    duration(&s.readTimeout, 10*time.Millisecond),

		"drain":               boolean(&s.Drain),
		"undrain":             boolean(&s.Undrain),
		"quiet_period":        duration(&s.QuietPeriod, 0),
		"max_drained":         number(&s.MaxDrained, 0),
		"sightings":           number(&s.Sightings, 2),
		"recheck":             duration(&s.Recheck, 0),
		"drain_uncorrectable": boolean(&s.DrainUncorrectable),
		"drain_mismatch":      boolean(&s.DrainMismatch),
		"uncorrectable_limit": number(&s.UncorrectableLimit, 1),
		"correctable_limit":   number(&s.CorrectableLimit, 1),
		"retired_page_limit":  number(&s.RetiredPageLimit, 1),
		"interval":            duration(&s.interval, time.Millisecond),
		"listen":              plain(&s.listen),
		"textfile":            plain(&s.textfile),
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

func plain(target *string) func(string) error {
	return func(value string) error {
		*target = value
		return nil
	}
}

func required[T ~string](target *T) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("must not be empty")
		}
		*target = T(value)
		return nil
	}
}

// orAuto lets "auto" restore the zero value, which leaves the choice to gresgen.
func orAuto[T comparable](target *T, parse func(string) error) func(string) error {
	return func(value string) error {
		if value != "" && !strings.EqualFold(value, "auto") {
			return parse(value)
		}
		var zero T
		*target = zero
		return nil
	}
}

func choice[T ~string](target *T, choices ...string) func(string) error {
	return func(value string) error {
		*target = T(strings.ToLower(value))
		if !slices.Contains(choices, string(*target)) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func boolean(target *bool) func(string) error {
	return func(value string) error {
		i := slices.Index([]string{"no", "yes", "false", "true", "off", "on", "0", "1"}, strings.ToLower(value))
		*target = i%2 == 1
		if i < 0 {
			return errors.New("must be yes or no")
		}
		return nil
	}
}

func number(target *int, least int) func(string) error {
	const most = 1_000_000
	return func(value string) (err error) {
		*target, err = strconv.Atoi(value)
		if err != nil || *target < least || *target > most {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func duration(target *time.Duration, least time.Duration) func(string) error {
	const most = 365 * 24 * time.Hour
	return func(value string) (err error) {
		value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
		if strings.Trim(value, "0123456789.") == "" { // Slurm's own settings are in seconds too.
			value += "s"
		}
		*target, err = time.ParseDuration(value)
		if err != nil || *target < least || *target > most {
			return fmt.Errorf("must be a time from %s to a year, such as 500ms, 10s or 5m", least)
		}
		return nil
	}
}

func negated(target *bool) func(string) error {
	return func(value string) error {
		err := boolean(target)(value)
		*target = !*target
		return err
	}
}

func list(target *[]string, valid func(string) bool) func(string) error {
	return func(value string) error {
		*target = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
		if i := slices.IndexFunc(*target, func(item string) bool { return !valid(item) }); i >= 0 {
			return fmt.Errorf("cannot hold %.40q, as a name has only ASCII letters, digits and _.-+/()", (*target)[i])
		}
		return nil
	}
}

func isDeviceName(s string) bool { return gres.IsWord(strings.ReplaceAll(s, ":", ".")) }
