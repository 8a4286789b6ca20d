package site

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// Settings is all of a slurm.conf, for what it says beyond GPUs. The zero value has no setting.
type Settings struct {
	Path  string
	lines []conftext.Line
}

// Setting is one value, and where it stands.
type Setting struct {
	gres.Position
	Value string
}

// Items splits a value at its commas.
func (s Setting) Items() []string {
	return strings.FieldsFunc(s.Value, func(r rune) bool { return r == ',' })
}

// Has reports whether a value that is a list has an item, in any letter case.
func (s Setting) Has(item string) bool {
	return slices.ContainsFunc(s.Items(), func(other string) bool { return strings.EqualFold(other, item) })
}

// ReadSettings reads a slurm.conf and its includes.
func ReadSettings(path string) (Settings, error) {
	var source conftext.Source
	err := source.Read(path)
	return Settings{path, source.Lines}, err
}

// Settings reads the file behind Config once more. Without one, there are none.
func (s Site) Settings() Settings {
	if s.Config == nil || s.ConfPath == "" {
		return Settings{}
	}
	settings, _ := ReadSettings(s.ConfPath) // It has just been read.
	return settings
}

// All returns each value of a key of the whole cluster, which is given in lower case.
func (s Settings) All(key string) []Setting {
	var all []Setting
	for _, l := range s.lines {
		if value := l.Get(key); value != "" && !slices.Contains([]string{"nodename", "partitionname", "nodeset"}, l.Key()) {
			all = append(all, Setting{l.Position, value})
		}
	}
	return all
}

// Get returns the value that counts, which is the last.
func (s Settings) Get(key string) Setting {
	if all := s.All(key); all != nil {
		return all[len(all)-1]
	}
	return Setting{}
}

func inList(list, name string) bool {
	hosts, err := slurmconf.ParseHostList(list)
	return err == nil && hosts.Contains(name)
}
