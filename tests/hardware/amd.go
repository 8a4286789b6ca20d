package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// amdGPU has the members of all of amd-smi's answers. In place of any object or number there may be "N/A".
type amdGPU struct {
	GPU     int
	BDF     string
	KFDID   *json.RawMessage `json:"kfd_id"`
	HIPID   amdNumber        `json:"hip_id"`
	HIPUUID string           `json:"hip_uuid"`
	NUMA    struct{ Node amdNumber }
	Power   struct {
		Socket amdNumber `json:"socket_power"`
	}
	Temperature struct{ Hotspot amdNumber }
	Memory      struct {
		Total amdNumber `json:"total_vram"`
		Used  amdNumber `json:"used_vram"`
	} `json:"mem_usage"`
	Links []struct {
		Type      string `json:"link_type"`
		Weight    amdNumber
		Bandwidth string
	}
}

// amdNumber is 41, {"value": 41, "unit": "C"}, or unknown.
type amdNumber struct{ Value *float64 }

func (n *amdNumber) UnmarshalJSON(data []byte) error { //nolint:unparam // json.Unmarshaler requires the error result.
	var plain float64
	var withUnit struct{ Value *float64 }
	if json.Unmarshal(data, &plain) == nil {
		n.Value = &plain
	} else if json.Unmarshal(data, &withUnit) == nil {
		n.Value = withUnit.Value
	}
	return nil
}

// decodeAMD adds an answer to gpus. Complaints may come before the list, and newer releases wrap it in an object.
func decodeAMD(out string, gpus *[]amdGPU) error {
	start := regexp.MustCompile(`\[\s*\{`).FindStringIndex(out)
	if start == nil {
		return fmt.Errorf("no list of GPUs in %.100q", out)
	}
	err := json.NewDecoder(strings.NewReader(out[start[0]:])).Decode(gpus)
	if notAvailable := (*json.UnmarshalTypeError)(nil); errors.As(err, &notAvailable) {
		return nil
	}
	return err
}

func readAMD(ask func(args ...string) (string, error)) ([]facts, error) {
	var gpus []amdGPU
	for i, command := range []string{"list", "list -e", "static --numa", "metric -m -p -t", "topology"} {
		out, err := ask(strings.Fields(command + " --json")...)
		if err == nil {
			err = decodeAMD(out, &gpus)
		}
		if err != nil && i == 0 { // Older releases lack some of the others.
			return nil, err
		}
	}
	// Releases without kfd_id take the address from an ioctl, which may fail without a word. Their list is then taken to be in PCI order.
	addressed := !slices.ContainsFunc(gpus, func(g amdGPU) bool {
		_, err := sysfs.List(sysfs.Host{}, "/sys/bus/pci/devices/"+g.BDF+"/drm")
		return g.KFDID == nil && err != nil
	})
	places := make([]int, len(gpus))
	for i := range places {
		places[i] = i
	}
	if addressed { // A GPU's partitions count as its functions, and the first stands for all.
		slices.SortStableFunc(places, func(a, b int) int { return sysfs.CompareAddresses(gpus[a].BDF, gpus[b].BDF) })
		places = slices.DeleteFunc(places, func(i int) bool {
			_, err := sysfs.List(sysfs.Host{}, "/sys/bus/pci/devices/"+gpus[i].BDF)
			return err != nil || slices.IndexFunc(gpus, func(g amdGPU) bool { return g.BDF == gpus[i].BDF }) < i
		})
	}
	var list []facts
	for _, place := range places {
		f := gpus[place].facts(places)
		if addressed {
			f.pci = gpus[place].BDF
		}
		list = append(list, f)
	}
	return list, nil
}

func (g amdGPU) facts(peers []int) facts {
	f := facts{numbers: map[quantity]float64{}}
	if strings.HasPrefix(g.HIPUUID, "GPU-") {
		f.id = g.HIPUUID
	}
	for q, n := range map[quantity]amdNumber{order: g.HIPID, numa: g.NUMA.Node, memory: g.Memory.Total, used: g.Memory.Used,
		celsius: g.Temperature.Hotspot, watts: g.Power.Socket} {
		if n.Value != nil {
			f.numbers[q] = *n.Value
		}
	}
	for _, peer := range peers {
		if peer >= len(g.Links) {
			return f
		}
		const oneHop = 15
		link, count := g.Links[peer], 0
		if link.Type == "XGMI" && link.Weight.Value != nil && *link.Weight.Value <= oneHop {
			var one, all int
			_, _ = fmt.Sscanf(link.Bandwidth, "%d-%d", &one, &all) // Without bandwidths, there is at least one link.
			count = max(all/cmp.Or(one, 1), 1)
		}
		f.links = append(f.links, count)
	}
	return f
}
