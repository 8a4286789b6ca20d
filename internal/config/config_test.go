package config

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestSampleSettingsAreTheDefaults(t *testing.T) {
	sample, err := os.ReadFile("../../packaging/gresgen.conf")
	if err != nil {
		t.Fatal(err)
	}
	keys, _, _ := strings.Cut(regexp.MustCompile(`(?m)^#([a-z])`).ReplaceAllString(string(sample), "$1"), "#[types]")
	got, want := Defaults(), Defaults()
	want.Policy.Exclude, want.Policy.Include, want.Policy.Features = []string{}, []string{}, []string{}
	got.parse("sample", keys)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%+v\nwant\n%+v", got, want)
	}
	for key := range got.keys() {
		if !strings.Contains(keys, "\n"+key+" =") {
			t.Errorf("the sample lacks %s", key)
		}
	}
}

func TestHookTimes(t *testing.T) {
	none, minute := time.Duration(0), time.Minute
	for _, c := range []struct {
		wait                    *time.Duration
		timeout, deadline, want time.Duration
	}{
		{nil, 0, 30 * time.Second, 20 * time.Second},
		{nil, 6 * time.Second, 6 * time.Second, 4 * time.Second},
		{&none, 0, 10 * time.Second, 0},
		{&minute, 5 * time.Second, 65 * time.Second, time.Minute},
	} {
		if deadline, wait := (&Settings{wait: c.wait, timeout: c.timeout}).HookTimes(); deadline != c.deadline || wait != c.want {
			t.Errorf("%+v: got %s and %s", c, deadline, wait)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("source = auto # x\nwait=1.5\n[types]\n\"a\" = `b`\n")
	f.Fuzz(func(t *testing.T, content string) {
		s := Defaults()
		s.parse("f", content)
		if err := s.Err(); err != nil && !regexp.MustCompile(`^f:\d+: `).MatchString(err.Error()) {
			t.Errorf("an error without its line: %v", err)
		}
	})
}

func TestPeriodToKeepRecords(t *testing.T) {
	for value, want := range map[string]string{
		"400d": "9600h0m0s <nil>", "24h": "24h0m0s <nil>", "3m": "90d", "0": "one day", "23h": "one day", "1y": "f:1: ",
	} {
		s := Defaults()
		s.parse("f", "usage_keep = "+value)
		if got := fmt.Sprint(s.usageKeep, s.Err()); !strings.Contains(got, want) {
			t.Errorf("%s: %s, want %s", value, got, want)
		}
	}
}
