package scontrol

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/slurmconf"
)

// JobGPUs returns Slurm's indexes of the whole GPUs that a job has on a node, also while it is COMPLETING.
//
// Only `scontrol show job` has them, and it prints the job's name as it is, with any line that the user has made up.
// So the times get a mark, and only the first list of nodes after the marked submit time counts. No user's text lies between the two.
func (c Client) JobGPUs(ctx context.Context, job Job, node string) ([]int, error) {
	mark := newMark()
	c.variables = []string{"SLURM_TIME_FORMAT=" + mark + "%s"}
	name := job.ID
	if strings.Contains(job.Alias, "_") {
		name = job.Alias
	}
	var lines []string
	var afterMark, done bool
	err := c.run(ctx, func(line string) { // The leader of a heterogeneous job comes before its other parts.
		line = strings.TrimSpace(line)
		switch {
		case done:
		case strings.HasPrefix(line, "SubmitTime="+mark):
			afterMark = true
		case afterMark && strings.HasPrefix(line, "Nodes="):
			lines = append(lines, line)
		case afterMark:
			done = lines != nil || strings.HasPrefix(line, "MinCPUsNode=")
		}
	}, "--details", "show", "job", name)
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		nodes, err := slurmconf.ParseHostList(strings.TrimPrefix(strings.Fields(line)[0], "Nodes="))
		if err == nil && nodes.Contains(node) {
			return gpuIndexes(line)
		}
	}
	return nil, errors.New("scontrol show job: the job is not on this node")
}

// gpuIndexes reads a line such as "Nodes=c1 CPU_IDs=0 Mem=0 GRES=gpu:near:2(IDX:0-1),gpu:far:1(IDX:4)".
func gpuIndexes(line string) ([]int, error) {
	var lists []string
	for _, match := range regexp.MustCompile(`[=,]gpu(?::[^(,]*)?\(IDX:([0-9,-]+)\)`).FindAllStringSubmatch(line, -1) {
		lists = append(lists, match[1])
	}
	indexes, err := ranges.Parse(strings.Join(lists, ","))
	slices.Sort(indexes)
	return indexes, err
}
