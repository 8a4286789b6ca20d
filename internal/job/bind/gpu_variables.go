package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
)

// showOnly returns the variables with which the runtime sees only a rank's GPUs, or its tiles of them.
func (s *share) showOnly(env jobenv.Env, r plan.Rank) map[string]string {
	v := newVariables(env)
	for _, vendor := range vendors.All {
		own := s.ofVendor(vendor, r.Indexes())
		if len(own) == 0 {
			continue
		}
		v.setDefault(vendor.OrderVariable, vendor.BusOrder)
		tiles := vendor.Tiles(s.devices[own[0]].DeviceID)
		wholeCards := tiles == 1 || r.Sharers < tiles
		if wholeCards && slices.ContainsFunc(vendor.Variables(), env.Has) && s.shows(env, vendor, own) {
			continue
		}
		if tiles > 1 {
			v.setDefault(vendor.TileVariable, vendor.WholeCards)
		}
		tile := allTiles
		if !wholeCards {
			tile = r.Turn * tiles / r.Sharers
		}
		s.show(v, vendor, own, tile)
	}
	return v.changes
}

// showAll returns the variables with which the runtime sees all of the share's GPUs. Usually it does already.
func (s *share) showAll(env jobenv.Env, ranks int) map[string]string {
	v := newVariables(env)
	for _, vendor := range vendors.All {
		own := s.ofVendor(vendor, s.gpus)
		if len(own) == 0 {
			continue
		}
		model := s.devices[own[0]].DeviceID
		if slices.ContainsFunc(s.all, func(g gres.GPU) bool { return string(g.Vendor) == vendor.Name && g.DeviceID != model }) {
			v.setDefault(vendor.OrderVariable, vendor.BusOrder)
		}
		if s.shows(env, vendor, own) {
			continue
		}
		if ranks <= len(own) && vendor.Tiles(model) > 1 { // With more ranks, each needs a tile as its device.
			v.setDefault(vendor.TileVariable, vendor.WholeCards)
		}
		s.show(v, vendor, own, allTiles)
	}
	return v.changes
}

func (s *share) ofVendor(vendor vendors.Vendor, gpus []int) []int {
	return slices.DeleteFunc(slices.Clone(gpus), func(index int) bool { return string(s.devices[index].Vendor) != vendor.Name })
}

// shows reports whether the runtime sees these GPUs and no others.
// A missing tile is accepted if the user set the variable. If Slurm did, it meant whole cards.
func (s *share) shows(env jobenv.Env, vendor vendors.Vendor, gpus []int) bool {
	if len(s.names) > 0 {
		return len(gpus) == len(s.names)
	}
	seen := env.Visible(s.all, vendor)
	return len(jobenv.Distinct(seen)) == len(gpus) && !slices.ContainsFunc(gpus, func(index int) bool {
		g := s.devices[index]
		count := jobenv.Count(seen, g)
		byIndex := g.MIG != nil && g.UniqueID != "" && !s.view.Partial && !strings.Contains(env.Get(vendor.Variable), g.UniqueID)
		return count == 0 || s.slurmChose && count < env.Tiles(g) || byIndex
	})
}

const allTiles = -1

// show sets the vendor's variables to some GPUs, or to one tile of each.
func (s *share) show(v variables, vendor vendors.Vendor, gpus []int, tile int) {
	var items []string
	for _, index := range gpus {
		items = append(items, s.items(v.env.With(v.changes), vendor, index, tile)...)
	}
	overlays := strings.Join(items, ",")
	// Some frameworks refuse ROCR_VISIBLE_DEVICES beside HIP_VISIBLE_DEVICES, so a user who has removed it does not get it back.
	if v.env.Has(vendor.Variable) || !slices.ContainsFunc(vendor.Overlays, v.env.Has) {
		v.changes[vendor.Variable] = overlays
		overlays = jobenv.CountTo(len(items)) // Their indexes refer to the main variable's list.
	}
	for _, name := range slices.Concat(vendor.Overlays, vendor.OtherOverlays) {
		if v.env.Has(name) {
			v.changes[name] = overlays
		}
	}
}

// items returns the names of a GPU, or of a tile of it, in the vendor's variable.
func (s *share) items(env jobenv.Env, vendor vendors.Vendor, index, tile int) []string {
	g := s.devices[index]
	name := cmp.Or(s.names[index], strconv.Itoa(g.RuntimeIndex))
	switch {
	case g.MIG != nil && g.UniqueID != "":
		return []string{g.UniqueID} // An index names an instance only if a cgroup hides all others.
	case env.Tiles(g) == 1 && tile == allTiles:
		return []string{name}
	case env.Tiles(g) == 1:
		return []string{fmt.Sprintf("%s.%d", name, tile)}
	}
	card, _ := strconv.Atoi(name) // Cards with tiles are always named by index.
	ahead := 0
	for _, device := range env.Devices(s.all, vendor) {
		if device.RuntimeIndex < card {
			ahead++
		}
	}
	var items []string
	for each := range env.Tiles(g) {
		if tile == allTiles || tile == each {
			items = append(items, strconv.Itoa(ahead+each))
		}
	}
	return items
}
