package main

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// readNVIDIA asks nvidia-smi, which lists the GPUs in PCI order.
func readNVIDIA(ask func(args ...string) (string, error)) ([]facts, error) {
	out, err := ask("--query-gpu=pci.bus_id,uuid,index,memory.total,memory.used,temperature.gpu,power.draw",
		"--format=csv,noheader,nounits")
	if err != nil {
		return nil, err
	}
	columns := []quantity{order, memory, used, celsius, watts}
	reader := csv.NewReader(strings.NewReader(out))
	reader.TrimLeadingSpace, reader.FieldsPerRecord = true, 2+len(columns)
	rows, err := reader.ReadAll()
	var list []facts
	for _, row := range rows {
		f := facts{pci: strings.TrimPrefix(strings.ToLower(row[0]), "0000"), id: row[1], numbers: map[quantity]float64{}}
		for i, q := range columns {
			if value, err := strconv.ParseFloat(row[2+i], 64); err == nil { // Otherwise it is [N/A].
				f.numbers[q] = value
			}
		}
		list = append(list, f)
	}
	matrix, _ := ask("topo", "-m") // Without it, links and NUMA nodes are reported as not told.
	addTopology(list, matrix)
	return list, err
}

// addTopology reads the table of `nvidia-smi topo -m`, in which NV4 stands for four NVLinks.
func addTopology(list []facts, matrix string) {
	var heading []string
	for line := range strings.Lines(regexp.MustCompile(`\x1b\[\d+m`).ReplaceAllString(matrix, "")) {
		cells := strings.FieldsFunc(strings.TrimSpace(line), func(r rune) bool { return r == '\t' })
		if heading == nil {
			heading = cells
			continue
		}
		if len(cells) <= len(list) || !strings.HasPrefix(cells[0], "GPU") {
			continue
		}
		index, err := strconv.Atoi(strings.TrimPrefix(cells[0], "GPU"))
		if err != nil || index >= len(list) {
			continue
		}
		for _, cell := range cells[1 : 1+len(list)] {
			count, _ := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(cell), "NV")) // Any other connection is not an NVLink.
			list[index].links = append(list[index].links, count)
		}
		if column := 1 + slices.Index(heading, "NUMA Affinity"); column > 0 && column < len(cells) {
			if node, err := strconv.Atoi(cells[column]); err == nil {
				list[index].numbers[numa] = float64(node)
			}
		}
	}
}
