package slurmconf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
)

const (
	maxGresFiles = 1024
	maxLinkCount = 1023
)

// checkLines applies the rules that need no more than gres.conf and the node's geometry.
func (c *checker) checkLines() {
	mode, _ := c.GresConf.AutoDetect()
	total := len(c.GresConf.GPUs(nil))
	var first *Record
	for _, r := range c.GresConf.Records {
		if r.Name != "gpu" {
			c.checkOtherLine(r)
			continue
		}
		if first == nil {
			first = &r
		}
		fatal := func(code, message string) {
			c.report(gres.Error, code, r.Position, message+", and slurmd dies", c.rightLine(r))
		}
		count, isCount := parseCount(r.Count)
		switch {
		case len(r.Files) == 0 && mode == "":
			c.report(gres.Error, codes.NoFile, r.Position, "the line has no File=, so Slurm drops these GPUs or gives jobs none", c.rightLine(r))
		case r.Multiple && len(r.Files) < 2:
			fatal(codes.Syntax, "MultipleFiles has one file")
		case r.Count != "" && (!isCount || r.Multiple && count != 1 || !r.Multiple && len(r.Files) > 0 && count != len(r.Files)):
			fatal(codes.Count, fmt.Sprintf("Count=%.20s is not the number of GPUs in File", r.Count))
		case (r.Type == "") != (first.Type == ""):
			fatal(codes.TypeMixed, "some lines have a Type and some do not")
		case total > maxGresFiles:
			c.report(gres.Error, codes.Count, first.Position, fmt.Sprintf("%d GPUs are more than Slurm's %d, and slurmd dies", total, maxGresFiles), c.rightLine(*first))
		}
		// The first line fixes the flags, even by having none.
		if r.Flags != "" && !slices.Equal(envFlags(r.Flags), envFlags(first.Flags)) {
			fatal(codes.FlagsDiffer, fmt.Sprintf("Flags=%.80s differs from the line at %s", r.Flags, first.Position))
		}
		if flags := envFlags(r.Flags); len(flags) > 1 && slices.Contains(flags, "no_gpu_env") {
			fatal(codes.FlagsDiffer, "no_gpu_env excludes the other flags")
		}
		c.checkCores(r)
		c.checkLinksSyntax(r, total)
	}
}

func (c *checker) checkOtherLine(r Record) {
	if _, isCount := parseCount(r.Count); r.Count != "" && !isCount {
		c.report(gres.Error, codes.Count, r.Position, fmt.Sprintf("Count=%.20s is no number, and slurmd dies", r.Count), "write a number, with K, M or G if you like")
	}
	if r.Name == "shard" && c.declared.Listed && gres.Total(c.declared.Gres, "shard") == 0 {
		c.report(gres.Warning, codes.Shards, r.Position, "the node's Gres= has no shards, so Slurm ignores this line", "add shard:"+r.Count+" to Gres=")
	}
	for _, file := range r.Files {
		if !c.exists(r, file) {
			break
		}
	}
}

// envFlags lists the flags that set variables. A line without any gets all of them.
func envFlags(value string) []string {
	all := []string{"amd_gpu_env", "nvidia_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env"}
	flags := slices.DeleteFunc(slices.Clone(all), func(flag string) bool { return !strings.Contains(strings.ToLower(value), flag) })
	if len(flags) == 0 {
		return all[:4]
	}
	return flags
}

// geometry is the node as the controller sees it.
func (c *checker) geometry() gres.Geometry {
	if c.declared.Listed {
		return c.declared.Geometry
	}
	return c.node.Slurm.Geometry
}

// checkCores demands exactly one socket or all cores, as Slurm does from 25.11.
func (c *checker) checkCores(r Record) (valid bool) {
	g := c.geometry()
	if r.Cores == "" || g.Cores() == 0 {
		return false
	}
	cores, err := ranges.Parse(strings.Trim(r.Cores, "[]"))
	var problem string
	switch {
	case err != nil || len(cores) == 0:
		problem = "is no list of cores, so Slurm refuses it"
	case cores[len(cores)-1] >= g.Cores():
		problem = fmt.Sprintf("goes past the node's %d cores (Slurm counts cores, not CPUs or threads), so slurmd dies or the node is invalid", g.Cores())
	case len(cores) != g.Cores() && ranges.Format(cores) != g.SocketOf(ranges.Format(cores)):
		problem = fmt.Sprintf("is not one whole socket of the %d×%d cores declared, so from Slurm 24.11 the node is invalid", g.Sockets, g.CoresPerSocket)
	default:
		return true
	}
	c.report(gres.Error, codes.Cores, r.Position, fmt.Sprintf("Cores=%.60s %s", r.Cores, problem), c.rightLine(r))
	return false
}

func (c *checker) checkLinksSyntax(r Record, total int) {
	if r.Links == "" {
		return
	}
	values := strings.Split(r.Links, ",")
	selves := 0
	for _, value := range values {
		count, err := strconv.Atoi(value)
		if err != nil || count < -1 || count > maxLinkCount {
			c.report(gres.Error, codes.Links, r.Position, fmt.Sprintf("%.20q in Links is no number from -1 to %d, so Slurm ignores the Links", value, maxLinkCount), c.rightLine(r))
			return
		}
		if count == -1 {
			selves++
		}
	}
	var problem string
	switch {
	case len(r.Files) > 1 && !r.Multiple:
		problem = "Links needs one file a line, so Slurm misplaces jobs"
	case len(values) != total:
		problem = fmt.Sprintf("Links has %d values for %d GPUs, so the node is invalid", len(values), total)
	case selves != 1:
		problem = "Links needs exactly one -1, for the GPU itself, so Slurm ignores it"
	default:
		return
	}
	c.report(gres.Error, codes.Links, r.Position, problem, c.rightLine(r))
}

// rightLine is the remedy that shows our own line for the first GPU of r.
func (c *checker) rightLine(r Record) string {
	for i, g := range c.node.GPUs {
		if r.Names(g) {
			return "write " + Records(c.node)[i].String()
		}
	}
	if len(c.node.GPUs) == 0 {
		return "remove the line; `gresgen doctor` tells why the node has no GPU"
	}
	var files []string
	for _, g := range c.node.GPUs {
		files = append(files, g.Files[len(g.Files)-1])
	}
	return "the GPUs are " + Fold(files) + "; `gresgen detect --format gres` prints their lines"
}

func (c *checker) exists(r Record, file string) bool {
	if c.Exists == nil || c.Exists(file) {
		return true
	}
	c.report(gres.Error, codes.FileMissing, r.Position, file+" does not exist, so slurmd dies after 20 s", c.rightLine(Record{}))
	return false
}
