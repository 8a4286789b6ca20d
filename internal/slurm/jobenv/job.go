// Package jobenv reads, from the environment of a process in a job, which GPUs Slurm gave it and which the runtime will use.
package jobenv

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/vendors"
)

// Env looks up an environment variable, as os.LookupEnv does.
type Env func(name string) (value string, isSet bool)

// Get returns a variable's value, or "".
func (env Env) Get(name string) string {
	value, _ := env(name)
	return value
}

// Has reports whether a variable is set, if only to "".
func (env Env) Has(name string) bool {
	_, isSet := env(name)
	return isSet
}

// Given returns Slurm's indexes of the job's GPUs. A step's own list replaces that of the batch script around it.
func (env Env) Given() ([]int, error) {
	return ranges.Parse(cmp.Or(env.Get("SLURM_STEP_GPUS"), env.Get("SLURM_JOB_GPUS")))
}

// BatchGPUs returns Slurm's indexes of all the GPUs of a one-node job, or nil.
// In a job on several nodes, SLURM_JOB_GPUS has those of the first node.
func (env Env) BatchGPUs() []int {
	if env.Number("SLURM_JOB_NUM_NODES") != 1 {
		return nil
	}
	indexes, _ := ranges.Parse(env.Get("SLURM_JOB_GPUS")) // An invalid list counts as none.
	return indexes
}

// Cards returns the network cards to which UCX or libfabric has been confined, or nil.
func (env Env) Cards() []string {
	var names []string
	list := env.Get("FI_CXI_DEVICE_NAME") + "," + env.Get("UCX_NET_DEVICES")
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		if name, _, _ := strings.Cut(item, ":"); name != "all" {
			names = append(names, name)
		}
	}
	return names
}

// Devices returns what a vendor's runtime counts, in its order: a GPU appears once for each of its tiles.
func (env Env) Devices(all []gres.GPU, v vendors.Vendor) []gres.GPU {
	gpus := slices.DeleteFunc(slices.Clone(all), func(g gres.GPU) bool { return string(g.Vendor) != v.Name || g.RuntimeIndex < 0 })
	slices.SortFunc(gpus, func(a, b gres.GPU) int { return cmp.Compare(a.RuntimeIndex, b.RuntimeIndex) })
	if v.TileVariable == "" {
		return gpus
	}
	var devices []gres.GPU
	for _, g := range gpus {
		devices = append(devices, slices.Repeat([]gres.GPU{g}, env.Tiles(g))...)
	}
	return devices
}

// Tiles is the number of indexes that the runtime gives to g.
func (env Env) Tiles(g gres.GPU) int {
	v := vendors.Named(g.Vendor)
	if strings.EqualFold(env.Get(v.TileVariable), v.WholeCards) {
		return 1
	}
	return v.Tiles(g.DeviceID)
}

// Visible returns those of Devices that the runtime will use. It applies each variable in turn, as the runtime does.
func (env Env) Visible(all []gres.GPU, v vendors.Vendor) []gres.GPU {
	variables := []string{v.Variable}
	for i, name := range v.Overlays {
		if env.Get(name) != "" || i == len(v.Overlays)-1 {
			variables = append(variables, name)
			break
		}
	}
	devices := env.Devices(all, v)
	for _, name := range variables {
		if value, isSet := env(name); isSet {
			devices = pick(devices, value)
		}
	}
	return devices
}

// pick reads a list of indexes and UUIDs. Like the runtime, it stops at the first unknown or repeated device.
func pick(devices []gres.GPU, list string) []gres.GPU {
	var chosen []gres.GPU
	var items []string
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		item = strings.TrimSpace(item)
		card, tile, _ := strings.Cut(item, ".") // as in ZE_AFFINITY_MASK=0.1
		i, err := strconv.Atoi(card)
		if err != nil {
			i = slices.IndexFunc(devices, func(g gres.GPU) bool {
				id := strings.ToLower(g.UniqueID)
				return len(item) > len("gpu-") && (strings.HasPrefix(id, item) || strings.HasPrefix("gpu-"+id, item))
			})
		}
		item = strconv.Itoa(i) + "." + tile
		if i < 0 || i >= len(devices) || slices.Contains(items, item) {
			break
		}
		chosen, items = append(chosen, devices[i]), append(items, item)
	}
	return chosen
}

// Count returns how often g appears in a list.
func Count(gpus []gres.GPU, g gres.GPU) int {
	count := 0
	for _, other := range gpus {
		if slices.Equal(other.Files, g.Files) {
			count++
		}
	}
	return count
}

// Distinct returns each GPU of a list once.
func Distinct(devices []gres.GPU) []gres.GPU {
	var gpus []gres.GPU
	for _, g := range devices {
		if Count(gpus, g) == 0 {
			gpus = append(gpus, g)
		}
	}
	return gpus
}

// Join formats numbers as the value of a GPU variable.
func Join(numbers []int) string {
	items := make([]string, len(numbers))
	for i, n := range numbers {
		items[i] = strconv.Itoa(n)
	}
	return strings.Join(items, ",")
}

// CountTo returns "0,1,2" for 3.
func CountTo(count int) string {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return Join(numbers)
}
