package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/job"
	"github.com/gresgen/gresgen/internal/plan"
	"github.com/gresgen/gresgen/internal/vendors"
)

// variables collects the changes to an environment.
type variables struct {
	env     job.Env
	changes map[string]string
}

// offer sets a variable, unless the user has set it or one that it would overrule.
func (v variables) offer(name, value string, rivals ...string) {
	if name != "" && value != "" && !v.env.Has(name) && !slices.ContainsFunc(rivals, v.env.Has) {
		v.changes[name] = value
	}
}

// Variables returns what the rank's environment must change. With allGPUs, all of the job's GPUs stay visible.
func (o Own) Variables(env job.Env, allGPUs bool) map[string]string {
	v := variables{env, map[string]string{}}
	gpus := o.Indexes()
	if allGPUs {
		gpus = o.order
	}
	for _, vendor := range vendors.All {
		o.chooseGPUs(v, vendor, gpus, !allGPUs)
	}
	o.chooseCards(v)
	v.offer("OMP_NUM_THREADS", strconv.Itoa(len(o.Cores)))
	if !allGPUs { // OpenMP would pin the main thread to one core, and PyTorch's data loaders would inherit that.
		o.placeThreads(v)
	}
	return v.changes
}

func (o Own) chooseGPUs(v variables, vendor vendors.Vendor, gpus []int, divideTiles bool) {
	var items []string
	for _, index := range gpus {
		if string(o.share.devices[index].Vendor) == vendor.Name {
			items = append(items, o.items(v, vendor, index, divideTiles)...)
		}
	}
	if items == nil {
		return
	}
	v.changes[vendor.Variable] = strings.Join(items, ",")
	v.offer(vendor.OrderVariable, vendor.BusOrder)
	// These count within the main variable, and what they chose is in that now.
	for _, name := range slices.Concat(vendor.Overlays, vendor.OtherOverlays) {
		if v.env.Has(name) {
			v.changes[name] = countTo(len(items))
		}
	}
}

// items returns what the vendor's variable calls a GPU, or the rank's tiles of it.
func (o Own) items(v variables, vendor vendors.Vendor, index int, divideTiles bool) []string {
	g := o.share.devices[index]
	name := cmp.Or(o.share.names[index], strconv.Itoa(g.RuntimeIndex))
	if g.MIG != nil && g.UniqueID != "" {
		return []string{g.UniqueID} // An index names an instance only if a cgroup hides all others.
	}
	tiles := vendor.Tiles(g.DeviceID)
	if tiles == 1 {
		return []string{name}
	}
	first, end := 0, tiles
	if divideTiles && o.Sharers >= tiles {
		first = o.Turn * tiles / o.Sharers
		end = first + 1
	}
	v.offer(vendor.TileVariable, vendor.WholeCards)
	var items []string
	switch wholeCards := !v.env.Has(vendor.TileVariable) || v.env.Tiles(g) == 1; {
	case wholeCards && end-first == tiles:
		items = []string{name}
	case wholeCards:
		items = []string{fmt.Sprintf("%s.%d", name, first)}
	default:
		card, _ := strconv.Atoi(name) // Tiled cards go by number.
		ahead := 0
		for _, device := range v.env.Devices(o.share.all, vendor) {
			if device.RuntimeIndex < card {
				ahead++
			}
		}
		for tile := first; tile < end; tile++ {
			items = append(items, strconv.Itoa(ahead+tile))
		}
	}
	return items
}

// chooseCards leaves plain Ethernet alone, where the right port depends on addresses and routes. NCCL and RCCL choose for themselves.
func (o Own) chooseCards(v variables) {
	var ports, slingshot []string
	for _, card := range o.Cards {
		switch card.Kind {
		case plan.InfiniBand, plan.RoCE:
			ports = append(ports, fmt.Sprintf("%s:%d", card.Name, card.Port))
		case plan.Slingshot:
			slingshot = append(slingshot, card.Name)
		}
	}
	v.offer("UCX_NET_DEVICES", strings.Join(ports, ","))
	v.offer("FI_CXI_DEVICE_NAME", strings.Join(slingshot, ","), "MPICH_OFI_NIC_POLICY", "MPICH_OFI_NIC_MAPPING")
}

func (o Own) placeThreads(v variables) {
	places := make([]string, len(o.Cores))
	for i, core := range o.Cores {
		places[i] = "{" + join(core.CPUs) + "}"
	}
	rivals := []string{"GOMP_CPU_AFFINITY", "KMP_AFFINITY"}
	v.offer("OMP_PLACES", strings.Join(places, ","), rivals...)
	v.offer("OMP_PROC_BIND", "spread", rivals...)
}
