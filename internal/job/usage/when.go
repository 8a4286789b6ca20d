package usage

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errNoTime = errors.New("must be a date such as 2026-03-01 or 2026-03-01T12:00, a month such as 2026-03, " +
	"a time back such as 7d, 12h or now-7days, or today")

// ParseTime reads an edge of a period, in now's zone. It takes sacct's spellings, and a length of time, which counts back from now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	year, month, today := now.Date()
	onDay := func(day int, clock time.Time) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	if offset, isDay := map[string]int{"yesterday": -1, "today": 0, "midnight": 0, "tomorrow": 1}[text]; isDay {
		return onDay(today+offset, time.Time{}), nil
	}
	if back, isLength := parseLength(strings.ReplaceAll(text, " ", "")); isLength {
		return now.Add(-back), nil
	}
	text = strings.ToUpper(strings.NewReplacer("noon", "12:00", "elevenses", "11:00", "fika", "15:00", "teatime", "16:00").Replace(text))
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3:04 PM", "3:04:05PM", "3:04:05 PM"} {
		if clock, err := time.Parse(layout, text); err == nil && onDay(today, clock).After(now) {
			return onDay(today-1, clock), nil
		} else if err == nil {
			return onDay(today, clock), nil
		}
	}
	for _, date := range []string{"2006-1-2", "2006-01", "1/2/06", "1/2/2006", "1.2.06", "1/2"} {
		for _, clock := range []string{"", "T15:04", "T15:04:05", "T15:04:05Z07:00", " 15:04", " 15:04:05", "-15:04", "-15:04:05"} {
			t, err := time.ParseInLocation(date+clock, text, now.Location())
			if err == nil && t.Year() == 0 {
				return time.Date(year, t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, t.Location()), nil
			} else if err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errNoTime
}

// parseLength reads 90, 1h30m, 7d, 2weeks, now, now-7days and now+1hour. The last is negative. A plain number is in seconds.
func parseLength(text string) (time.Duration, bool) {
	const day, longest = 24 * time.Hour, 100 * 365 * 24 * time.Hour
	sign := time.Duration(1)
	if text == "now" {
		return 0, true
	} else if strings.HasPrefix(text, "now+") {
		sign = -1
	}
	match := regexp.MustCompile(`^(?:now[-+])?(\d+(?:\.\d+)?)([a-z]*)$`).FindStringSubmatch(text)
	if match != nil {
		count, _ := strconv.ParseFloat(match[1], 64) // The pattern has checked it.
		names := []string{"seconds", "minutes", "hours", "days", "weeks"}
		for i, unit := range []time.Duration{time.Second, time.Minute, time.Hour, day, 7 * day} {
			if strings.HasPrefix(names[i], match[2]) {
				return sign * time.Duration(min(count*float64(unit), float64(longest))), true
			}
		}
	}
	length, err := time.ParseDuration(text)
	return length, err == nil && length >= 0
}
