package slurmconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
)

// Config is what matters to GPUs in a slurm.conf.
type Config struct {
	configOrigin
	path     string
	cluster  string
	nodes    []nodeLine
	settings map[string]setting
	problems []gres.Finding
	starts   []gres.Position
	// billing holds the TRESBillingWeights of each partition.
	billing []setting
	// index holds each node's places in nodes, once Nodes has spelt the names out.
	index atomic.Pointer[map[string][]int]
}

type configOrigin = conftext.Origin[*Config]

type setting struct {
	pos   gres.Position
	value string
}

type nodeLine struct {
	names, hostnames, addresses HostList
	declared                    gres.Declared
	// gres is the value of Gres= as written, be it the line's own or a default.
	gres  string
	cloud bool
}

var (
	settingKeys = []string{
		"grestypes", "slurmdparameters", "slurmctldparameters", "taskplugin", "maxnodecount", "selecttype",
		"accountingstoragetres", "jobacctgathertype", "jobacctgatherparams", "acctgatherenergytype", "gpufreqdef",
	}
	// otherNodeKeys are the keys of a node's line that numberKeys lacks, up to Slurm 26.05.
	otherNodeKeys = []string{
		"nodename", "bcastaddr", "corespeccount", "cpuspeclist", "cpubind", "feature", "features", "gres", "gresconf",
		"memspeclimit", "nodeaddr", "nodehostname", "parameters", "port", "reason", "restrictedcorespergpu", "state",
		"suspendtime", "tmpdisk", "topology", "tresweights", "weight",
	}
	numberKeys = []string{"cpus", "procs", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "realmemory"}
)

// ReadConfig reads a slurm.conf and its includes.
func ReadConfig(path string) (*Config, error) { return readConfig(path, nil) }

func readConfig(path string, substitutes map[string]string) (*Config, error) {
	s := source{conftext.Source{Substitutes: substitutes}}
	if err := s.Read(path); err != nil {
		return nil, err
	}
	c := &Config{path: path, cluster: s.Cluster, settings: map[string]setting{}}
	c.configOrigin = conftext.NewOrigin(func(texts map[string]string) (*Config, error) { return readConfig(path, texts) })
	for _, l := range s.Lines {
		c.starts = append(c.starts, l.Position)
		switch {
		case l.Key() != "nodename":
			if weights := l.Get("tresbillingweights"); weights != "" {
				c.billing = append(c.billing, setting{l.Position, weights})
			}
			for _, key := range settingKeys {
				if value := l.Get(key); value != "" {
					c.settings[key] = setting{l.Position, value}
				}
			}
		case s.wellFormed(l):
			s.checkNodeKeys(l)
		}
	}
	for _, l := range conftext.NodeLines(s.Lines) {
		if err := c.addNodes(&s, l); err != nil {
			return nil, err
		}
	}
	types := c.settings["grestypes"]
	for name := range strings.SplitSeq(types.value, ",") {
		s.checkCase(types.pos, "GresTypes", name)
	}
	c.problems = s.Problems
	return c, nil
}

func (c *Config) addNodes(s *source, l conftext.NodeLine) error {
	n := nodeLine{gres: l.Setting("gres").Value, cloud: strings.EqualFold(l.Setting("state").Value, "cloud")}
	for key, list := range map[string]*HostList{"nodename": &n.names, "nodehostname": &n.hostnames, "nodeaddr": &n.addresses} {
		parsed, ok, err := s.hostList(l.Line, key)
		if !ok {
			return err
		}
		*list = parsed
	}
	numbers := map[string]int{}
	for _, key := range numberKeys {
		if value := l.Setting(key).Value; value != "" {
			number, err := strconv.ParseUint(value, 10, 31)
			if err != nil || key != "realmemory" && number > 65535 {
				s.Report(gres.SlurmdDies, l.Position, codes.Syntax, fmt.Sprintf("%s=%.40s is not a number that Slurm accepts", key, value),
					"write a plain number")
				continue
			}
			numbers[key] = int(number)
		}
	}
	resources, err := ParseResources(n.gres)
	if err != nil {
		s.Report(noEffect, l.Position, codes.Syntax, "Gres="+err.Error(), "write it as in Gres=gpu:mi250x:8")
	}
	n.declared = gres.Declared{Position: l.Position, Listed: true, Geometry: geometry(numbers), RealMemory: numbers["realmemory"],
		Gres: resources}
	c.nodes = append(c.nodes, n)
	return nil
}

// geometry fills in what a node line leaves out, as Slurm does.
func geometry(numbers map[string]int) gres.Geometry {
	g := gres.Geometry{
		CPUs:           cmp.Or(numbers["cpus"], numbers["procs"]),
		CoresPerSocket: max(numbers["corespersocket"], 1),
		ThreadsPerCore: max(numbers["threadspercore"], 1),
	}
	boards, perSocket := max(numbers["boards"], 1), g.CoresPerSocket*g.ThreadsPerCore
	g.Sockets = cmp.Or(boards*numbers["socketsperboard"], numbers["sockets"])
	if g.Sockets == 0 && g.CPUs%perSocket == 0 {
		g.Sockets = g.CPUs / perSocket
	}
	g.Sockets = cmp.Or(g.Sockets, boards)
	g.CPUs = cmp.Or(g.CPUs, g.Sockets*perSocket)
	return g
}

// NodeName returns Slurm's name for the machine with this host name, or "".
func (c *Config) NodeName(hostname string) string {
	short, _, _ := strings.Cut(hostname, ".")
	for _, host := range []string{short, hostname, "localhost"} {
		for _, n := range c.nodes {
			hosts := n.hostnames
			if hosts.patterns == nil {
				hosts = n.names
			}
			if i := hosts.index(host); i >= 0 {
				return n.names.at(i)
			}
		}
	}
	for _, n := range c.nodes {
		if i := max(n.addresses.index(short), n.addresses.index(hostname)); i >= 0 {
			return n.names.at(i)
		}
	}
	return ""
}

// Declared returns what slurm.conf says about a node, which need not be listed.
func (c *Config) Declared(name string) *gres.Declared {
	if lines := c.linesOf(name); len(lines) > 0 {
		return c.declaredBy(lines[0])
	}
	return c.declaredBy(nodeLine{declared: gres.Declared{Position: gres.Position{File: c.path}}})
}

func (c *Config) declaredBy(n nodeLine) *gres.Declared {
	const cloudPercent = 90
	d := n.declared
	if n.cloud {
		d.MemoryPercent = cloudPercent
	}
	SetParameters(&d, c.settings["slurmdparameters"].value, c.settings["slurmctldparameters"].value)
	return &d
}

// linesOf returns the lines that declare a node. There should be one.
func (c *Config) linesOf(name string) []nodeLine {
	var lines []nodeLine
	if index := c.index.Load(); index != nil {
		for _, i := range slices.Backward((*index)[name]) {
			lines = append(lines, c.nodes[i])
		}
		return lines
	}
	for _, n := range c.nodes {
		if n.names.Contains(name) {
			lines = append(lines, n)
		}
	}
	return lines
}

// Nodes returns every declared node. It refuses more than 1,048,576 with [ErrLimit].
func (c *Config) Nodes() (map[string]*gres.Declared, error) {
	nodes, index := map[string]*gres.Declared{}, map[string][]int{}
	total := 0
	for i, n := range slices.Backward(c.nodes) { // The first line wins.
		names, err := n.names.Expand()
		total += len(names)
		if total > maxExpansion {
			err = fmt.Errorf("the cluster is %w of %d nodes", ErrLimit, maxExpansion)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.declared.Position, err)
		}
		d, onlyThis := c.declaredBy(n), []int{i}
		for _, name := range names {
			nodes[name] = d
			if index[name] == nil {
				index[name] = onlyThis
			} else if !slices.Contains(index[name], i) {
				index[name] = append(index[name], i)
			}
		}
	}
	c.index.Store(&index)
	return nodes, nil
}

// Hostnames returns the node that goes by each NodeHostname, without its domain. Call it once [Config.Nodes] has accepted the file's size.
func (c *Config) Hostnames() map[string]string {
	names := map[string]string{}
	for _, n := range c.nodes {
		hosts, _ := n.hostnames.Expand() // A list past the limit names no host.
		if hosts == nil {
			continue
		}
		nodes, _ := n.names.Expand()
		for i := range min(len(nodes), len(hosts)) {
			if short, _, _ := strings.Cut(hosts[i], "."); names[short] == "" && c.linesOf(short) == nil {
				names[short] = nodes[i]
			}
		}
	}
	return names
}

// Lines returns where each line starts, those of included files too.
func (c *Config) Lines() []gres.Position { return c.starts }

// Own returns the lines that declare a node, of which there should be one: their Gres= as written, and where they stand.
func (c *Config) Own(node string) (says []string, starts []gres.Position) {
	for _, l := range c.linesOf(node) {
		says, starts = append(says, l.gres), append(starts, l.declared.Position)
	}
	return says, starts
}

// Problems returns the mistakes that were found while reading.
func (c *Config) Problems() []gres.Finding { return c.problems }

// Beside returns the path of another of Slurm's files, such as gres.conf.
func (c *Config) Beside(name string) string { return filepath.Join(filepath.Dir(c.path), name) }

// ConstrainsDevices reports whether cgroup.conf says ConstrainDevices=yes, with no TaskPlugin that voids it.
func (c *Config) ConstrainsDevices() (bool, error) {
	s := source{conftext.Source{Cluster: c.cluster}}
	if err := s.Read(c.Beside("cgroup.conf")); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	value := ""
	for _, l := range s.Lines {
		value = cmp.Or(l.Get("constraindevices"), value)
	}
	plugins := c.settings["taskplugin"].value
	return slices.Contains([]string{"yes", "up", "true", "1"}, strings.ToLower(value)) &&
		(plugins == "" || strings.Contains(plugins, "cgroup")), nil
}

// lists reports whether a setting that is a list has an item.
func (c *Config) lists(key, item string) bool {
	return slices.Contains(strings.Split(strings.ToLower(c.settings[key].value), ","), item)
}

func (s *source) checkNodeKeys(l line) {
	for _, p := range l.Pairs {
		if !slices.Contains(numberKeys, p.Key) && !slices.Contains(otherNodeKeys, p.Key) && !slices.Contains(settingKeys, p.Key) {
			s.Report(gres.SlurmdDies, l.Position, codes.Syntax,
				fmt.Sprintf("Slurm does not know the key %.40q on a node's line", asWritten(l, p.Key)),
				"the closest valid key is "+wording.Nearest(p.Key, slices.Concat(numberKeys, otherNodeKeys)))
		}
	}
}
