package slurmconf

import (
	"cmp"
	"slices"
	"strings"
)

const digits = "0123456789"

type hostName struct {
	prefix, digits string
	number         int
}

func splitHost(name string) hostName {
	prefix := strings.TrimRight(name, digits)
	number, ok := parseDigits(name[len(prefix):])
	if !ok {
		return hostName{prefix: name}
	}
	return hostName{prefix, name[len(prefix):], number}
}

func (a hostName) compare(b hostName) int {
	return cmp.Or(compareNatural(a.prefix, b.prefix), cmp.Compare(len(a.digits), len(b.digits)), cmp.Compare(a.number, b.number))
}

// CompareHosts orders names as Slurm sorts a host list.
func CompareHosts(a, b string) int { return splitHost(a).compare(splitHost(b)) }

// Fold writes names as `scontrol show hostlistsorted` does, but each only once.
func Fold(names []string) string {
	hosts := make([]hostName, len(names))
	for i, name := range names {
		hosts[i] = splitHost(name)
	}
	slices.SortFunc(hosts, hostName.compare)
	hosts = slices.Compact(hosts)

	var items []string
	for len(hosts) > 0 {
		first, n := hosts[0], 1
		for first.digits != "" && n < len(hosts) && hosts[n].prefix == first.prefix {
			n++
		}
		if n == 1 {
			items = append(items, first.prefix+first.digits)
		} else {
			items = append(items, first.prefix+"["+foldNumbers(hosts[:n])+"]")
		}
		hosts = hosts[n:]
	}
	return strings.Join(items, ",")
}

func foldNumbers(hosts []hostName) string {
	var items []string
	for i := 0; i < len(hosts); i++ {
		first := hosts[i]
		padded := span{width: len(first.digits)}
		for i+1 < len(hosts) && hosts[i+1].digits == padded.format(hosts[i].number+1) {
			i++
		}
		if hosts[i] == first {
			items = append(items, first.digits)
		} else {
			items = append(items, first.digits+"-"+hosts[i].digits)
		}
	}
	return strings.Join(items, ",")
}

// compareNatural orders runs of digits by value, or as text if either starts with a zero.
func compareNatural(a, b string) int {
	if a == b {
		return 0
	}
	for a != "" && b != "" {
		runA := a[:len(a)-len(strings.TrimLeft(a, digits))]
		runB := b[:len(b)-len(strings.TrimLeft(b, digits))]
		switch {
		case runA == "" || runB == "":
			runA, runB = a[:1], b[:1]
		case runA[0] != '0' && runB[0] != '0' && len(runA) != len(runB):
			return cmp.Compare(len(runA), len(runB))
		}
		if runA != runB {
			return cmp.Compare(runA, runB)
		}
		a, b = a[len(runA):], b[len(runB):]
	}
	return cmp.Compare(len(a), len(b))
}
