package slurmconf

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
)

// ParseResources reads the value of Gres=, as slurm.conf has it or as scontrol shows it.
func ParseResources(value string) ([]gres.Resource, error) {
	if value == "(null)" {
		return nil, nil
	}
	var list []gres.Resource
	for item := range strings.SplitSeq(withoutSockets(value), ",") {
		if item == "" {
			continue
		}
		fields := strings.Split(strings.Replace(item, ":no_consume", "", 1), ":")
		r := gres.Resource{Name: strings.ToLower(fields[0]), Count: 1}
		fields = fields[1:]
		if last := len(fields) - 1; last >= 0 {
			if count, ok := parseCount(fields[last]); ok {
				r.Count, fields = count, fields[:last]
			}
		}
		if len(fields) > 1 || r.Name == "" {
			return nil, fmt.Errorf("%.60q is not name[:type][:count]", item)
		}
		if len(fields) == 1 {
			r.Type = fields[0]
		}
		list = append(list, r)
	}
	return list, nil
}

// withoutSockets drops the "(S:0,1)" that scontrol adds.
func withoutSockets(value string) string {
	var b strings.Builder
	for value != "" {
		before, after, _ := strings.Cut(value, "(S:")
		b.WriteString(before)
		_, value, _ = strings.Cut(after, ")")
	}
	return b.String()
}

// parseCount reads a number with an optional K, M, G, T or P, each 1024 times the last.
func parseCount(s string) (int, bool) {
	number := strings.TrimRight(s, "kKmMgGtTpP")
	n, ok := parseDigits(number)
	if suffix := strings.ToLower(s[len(number):]); suffix != "" {
		shift := 10 * (strings.Index("kmgtp", suffix) + 1)
		return n << shift, ok && len(suffix) == 1 && n < 1<<(62-shift)
	}
	return n, ok
}

// SocketUnit reads the value of SlurmdParameters for [gres.Declared].
func SocketUnit(slurmdParameters string) string {
	switch lower := strings.ToLower(slurmdParameters); {
	case strings.Contains(lower, "l3cache_as_socket"):
		return "l3"
	case strings.Contains(lower, "numa_node_as_socket"):
		return "numa"
	}
	return ""
}

var memoryPercent = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)node_reg_mem_percent=([0-9.]+)`) })

// SetParameters adds to a declaration what the values of SlurmdParameters and SlurmctldParameters say.
func SetParameters(d *gres.Declared, slurmdParameters, slurmctldParameters string) {
	d.SocketUnit = SocketUnit(slurmdParameters)
	d.ConfigOverrides = strings.Contains(strings.ToLower(slurmdParameters), "config_overrides")
	if match := memoryPercent().FindStringSubmatch(slurmctldParameters); match != nil {
		percent, _ := strconv.ParseFloat(match[1], 64) // Slurm also keeps its default for a value that it cannot parse.
		d.MemoryPercent = cmp.Or(percent, d.MemoryPercent)
		if match[1] == "0" {
			d.MemoryPercent = math.SmallestNonzeroFloat32 // 0 itself stands for the default.
		}
	}
}

// isShared reports whether a GRES is a share of the GPUs.
func isShared(name string) bool { return name == "shard" || name == "mps" }
