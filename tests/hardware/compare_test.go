package main

import (
	"strings"
	"testing"
)

func TestAgainstNVIDIAsTables(t *testing.T) {
	const list = "00000000:14:00.0, GPU-aa, 0, 40960, 4, 31, 60.5\n00000000:A1:00.0, GPU-bb, 1, 40960, 4, 33, [N/A]\n"
	const matrix = "\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n" +
		"GPU0\t X \tNV4\tSYS\t0-7\t0\t\tN/A\nGPU1\tNV4\t X \tPIX\t8-15\t1\t\tN/A\nNIC0\tSYS\tPIX\t X \n\nLegend:\n"
	theirs, err := readNVIDIA(func(args ...string) (string, error) {
		return map[bool]string{true: matrix, false: list}[args[0] == "topo"], nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func([]facts){
		"0 differences":                      func([]facts) {},
		"address: the tool has 0000:a1:00.0": func(f []facts) { f[1].pci = "0000:a2:00.0" },
		"id: they differ":                    func(f []facts) { f[0].id = "GPU-bb" },
		"links: [0 2], not [0 4]":            func(f []facts) { f[0].links[1] = 2 },
		"order: 1, not 0":                    func(f []facts) { f[0].numbers[order] = 1 },
		"NUMA node: 0, not 1":                func(f []facts) { f[1].numbers[numa] = 0 },
		"memory (MiB): 39000, not 40960":     func(f []facts) { f[1].numbers[memory] = 39000 },
		"temperature: unknown, not 31":       func(f []facts) { delete(f[0].numbers, celsius) },
	} {
		ours := []facts{
			{"0000:14:00.0", "GPU-aa", map[quantity]float64{order: 0, numa: 0, memory: 40900, celsius: 33, watts: 70}, []int{0, 4}},
			{"0000:a1:00.0", "GPU-bb", map[quantity]float64{order: 1, numa: 1, memory: 40960, celsius: 33}, []int{4, 0}},
		}
		spoil(ours)
		if r := compare(ours, theirs); !strings.Contains(r.text("nvidia-smi"), want) || len(r.differences) > 1 {
			t.Errorf("want only %q in:\n%s", want, r.text("nvidia-smi"))
		}
	}
}

func TestWithoutIDs(t *testing.T) {
	got := withoutIDs("| unique_id 987\n| hive_id 0\n| \"unique_id\": \"987\",\n" +
		"| GPU UUID: GPU-0123abcd-0a0a-0b0b-0c0c-0d0d0d0d0d0d\n| hive_id 55")
	want := "| unique_id 1\n| hive_id 0\n| \"unique_id\": \"1\",\n| GPU UUID: GPU-00000002-0000-0000-0000-000000000000\n| hive_id 3"
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
