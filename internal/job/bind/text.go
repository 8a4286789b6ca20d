package bind

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

// Row is one rank in the JSON output.
type Row struct {
	Rank int      `json:"rank"`
	GPUs []int    `json:"gpus"`
	CPUs string   `json:"cpus"`
	NUMA int      `json:"numa"`
	NICs []string `json:"nics"`
}

// NewRow describes a rank.
func NewRow(index int, r plan.Rank) Row {
	return Row{index, r.Indexes(), ranges.Format(r.CPUs()), r.NUMA, r.CardNames()}
}

// Line is the row in words.
func (r Row) Line(ranks int, node string) string {
	line := fmt.Sprintf("rank %d of %d on %s: GPU %s, CPUs %s", r.Rank, ranks, node, ranges.Format(r.GPUs), r.CPUs)
	if r.NUMA >= 0 {
		line += fmt.Sprint(", NUMA ", r.NUMA)
	}
	if len(r.NICs) > 0 {
		line += ", card " + strings.Join(r.NICs, ",")
	}
	return wording.Printable(line)
}

// Rows describes every rank.
func (t Table) Rows() []Row {
	rows := make([]Row, len(t.Ranks))
	for i, r := range t.Ranks {
		rows[i] = NewRow(*cmp.Or(t.onlyRank, &i), r)
	}
	return rows
}

// Text is the report of `gresgen bind`.
func (t Table) Text(s render.Style) string {
	cells := [][]string{{"RANK", "GPUS", "CPUS", "NUMA", "NICS"}}
	for _, r := range t.Rows() {
		nics := strings.Join(r.NICs, ",")
		cells = append(cells, []string{strconv.Itoa(r.Rank), ranges.Format(r.GPUs), r.CPUs, strconv.Itoa(r.NUMA), nics})
	}
	return s.Heading(t.Node.Name+": "+wording.Count(len(t.Ranks), "rank")) + render.Table(cells) + s.Findings(t.Findings, "")
}

// Srun returns the flags with which srun alone binds the ranks to their CPUs and GPUs.
func (t Table) Srun() (string, error) {
	const slurmsMaskBits = 31 // srun reads a GPU mask into an int.
	if t.onlyRank != nil {
		return "", errors.New("this task sees only its own GPUs; run `gresgen bind` in the batch script, or with --gpu-bind=none")
	}
	var cpuMasks, gpuMasks, gpuMap []string
	highest := 0
	for _, r := range t.Ranks {
		gpus := r.Indexes()
		for i := 0; t.renumbered != nil && i < len(gpus); i++ {
			gpus[i] = slices.Index(t.renumbered, gpus[i])
		}
		highest = max(highest, slices.Max(gpus))
		cpuMasks = append(cpuMasks, jobenv.Mask(r.CPUs()))
		gpuMasks = append(gpuMasks, "0x"+jobenv.Mask(gpus))
		gpuMap = append(gpuMap, jobenv.Join(gpus))
	}
	binding := "map_gpu:" + strings.Join(gpuMap, ",")
	if slices.ContainsFunc(t.Ranks, func(r plan.Rank) bool { return len(r.GPUs) > 1 }) {
		binding = "mask_gpu:" + strings.Join(gpuMasks, ",")
		if max(highest+1, t.gpuCount) > slurmsMaskBits {
			return "", fmt.Errorf("srun cannot give a rank several GPUs on a node with more than %d GPUs; use `gresgen exec`",
				slurmsMaskBits)
		}
	}
	return fmt.Sprintf("--ntasks-per-node=%d --gpus-per-node=%d --cpu-bind=mask_cpu:%s --gpu-bind=%s\n",
		len(t.Ranks), t.gpuCount, strings.Join(cpuMasks, ","), binding), nil
}
