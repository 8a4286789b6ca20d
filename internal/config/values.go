package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
)

// Parser reads the value of one setting. If it fails, the setting stays as it was.
type Parser func(value string) error

type parsers map[string]Parser

func plain(target *string) Parser {
	return func(value string) error {
		*target = value
		return nil
	}
}

func required[T ~string](target *T) Parser {
	return func(value string) error {
		if value == "" {
			return errors.New("must not be empty")
		}
		*target = T(value)
		return nil
	}
}

// orAuto lets "auto" restore the zero value, which leaves the choice to gresgen.
func orAuto[T comparable](target *T, parse Parser) Parser {
	return func(value string) error {
		if value != "" && !strings.EqualFold(value, "auto") {
			return parse(value)
		}
		var zero T
		*target = zero
		return nil
	}
}

// optional is for a setting where zero is a valid value, so nil stands for "auto".
func optional[T int | time.Duration](target **T, parse func(*T, T) Parser) Parser {
	return orAuto(target, func(value string) error {
		var parsed T
		if err := parse(&parsed, 0)(value); err != nil {
			return err
		}
		*target = &parsed
		return nil
	})
}

// Choice parses one of some words, in any letter case.
func Choice[T ~string](target *T, choices ...string) Parser {
	return func(value string) error {
		value = strings.ToLower(value)
		if !slices.Contains(choices, value) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		*target = T(value)
		return nil
	}
}

var switches = map[string]bool{"yes": true, "true": true, "on": true, "1": true, "no": false, "false": false, "off": false, "0": false}

func boolean(target *bool) Parser { return onOrOff(func(on bool) { *target = on }) }
func negated(target *bool) Parser { return onOrOff(func(on bool) { *target = !on }) }

func onOrOff(set func(on bool)) Parser {
	return func(value string) error {
		on, known := switches[strings.ToLower(value)]
		if !known {
			return errors.New("must be yes or no")
		}
		set(on)
		return nil
	}
}

func number(target *int, least int) Parser {
	const most = 1_000_000
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		*target = n
		return nil
	}
}

func absolutePath(target *string) Parser {
	return func(value string) error {
		if value != "" && !filepath.IsAbs(value) {
			return errors.New("must be a path that starts with /")
		}
		*target = value
		return nil
	}
}

const day = 24 * time.Hour

// Duration parses a time such as 500ms or 7d. A plain number is in seconds.
func Duration(target *time.Duration, least time.Duration) Parser {
	const most = 10 * 365 * day
	return func(value string) error {
		value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
		if strings.Trim(value, "0123456789.") == "" { // Slurm's own settings are in seconds too.
			value += "s"
		}
		d, err := time.ParseDuration(value)
		if digits, inDays := strings.CutSuffix(value, "d"); inDays {
			d, err = time.ParseDuration(digits + "h")
			d = min(d, most) * 24
		}
		if err != nil || d < least || d > most {
			return fmt.Errorf("must be a time from %s to ten years, such as 500ms, 10s, 5m or 7d", least)
		}
		*target = d
		return nil
	}
}

// days is a Duration of at least a day. A shorter one is a slip: m means minutes, and a plain number seconds.
func days(target *time.Duration) Parser {
	return func(value string) error {
		if Duration(target, day)(value) != nil {
			return errors.New("must be from one day to ten years, written in days: 90d for three months, or 400d for a year's report")
		}
		return nil
	}
}

func groupName(target *string) Parser {
	return func(value string) error {
		if strings.HasPrefix(value, "-") || strings.Contains(value, ":") {
			return errors.New("must be a group's name or number")
		}
		*target = value
		return nil
	}
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

func list(target *[]string, valid func(string) bool) Parser {
	return func(value string) error {
		items := splitList(value)
		if i := slices.IndexFunc(items, func(item string) bool { return !valid(item) }); i >= 0 {
			return fmt.Errorf("cannot contain %.40q: a name may have only ASCII letters, digits and _.-+/()", items[i])
		}
		*target = items
		return nil
	}
}

func isDeviceName(s string) bool { return gres.IsWord(strings.ReplaceAll(s, ":", ".")) }

// networkCards turns "auto" into nil, and "none" into an empty list.
func networkCards(target *[]string) Parser {
	return func(value string) error {
		switch strings.ToLower(value) {
		case "", "auto":
			*target = nil
		case "none", "no", "off":
			*target = []string{}
		default:
			return list(target, gres.IsWord)(value)
		}
		return nil
	}
}

func nodeName(target *string) Parser {
	return func(value string) error {
		if value != "" && !gres.IsNodeName(value) {
			return errors.New("must be one node's name")
		}
		*target = value
		return nil
	}
}

func release(target *gres.Release) Parser {
	return func(value string) error {
		r, err := gres.ParseRelease(value)
		if err != nil {
			return errors.New("must be auto, or a release such as 24.11")
		}
		*target = r
		return nil
	}
}

func links(p *gres.Policy) Parser {
	return func(value string) error {
		on, known := switches[strings.ToLower(value)]
		if !known && !strings.EqualFold(value, "auto") {
			return errors.New("must be auto, yes or no")
		}
		p.ForceLinks, p.OmitLinks = known && on, known && !on
		return nil
	}
}

func numbers(target *[]int) Parser {
	return func(value string) error {
		list, err := ranges.Parse(strings.Join(splitList(value), ","))
		if err == nil {
			*target = list
		}
		return err
	}
}
