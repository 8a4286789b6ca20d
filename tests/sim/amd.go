package sim

import (
	"cmp"
	"fmt"
	"hash/fnv"
)

const kfdTopology = "/sys/devices/virtual/kfd/kfd/topology"

// KFD is the path of a KFD node's file. The processors' nodes come first, one for each NUMA node.
func KFD(node int, name string) string {
	if name != "" {
		name = "/" + name
	}
	return fmt.Sprintf("%s/nodes/%d%s", kfdTopology, node, name)
}

func (g AMD) uniqueID() uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(g.PCI))
	return h.Sum64()
}

// AddAMD loads the driver for a node's AMD GPUs, in place of any that were there.
func (t *Tree) AddAMD(n Node) {
	if len(n.AMD) == 0 {
		return
	}
	t.Remove(kfdTopology)
	t.cards = 0
	t.Put(kfdTopology+"/generation_id", "1")
	t.Mkdir(kfdTopology + "/../proc")
	t.link("/sys/class/kfd/kfd", "/sys/devices/virtual/kfd/kfd")
	t.Device("/dev/kfd", 0)
	t.Put("/sys/module/amdgpu/initstate", "live")
	if n.AMDVersion != "" {
		t.Put("/sys/module/amdgpu/version", n.AMDVersion)
	}
	var owners []int // of each GPU node
	for i, g := range n.AMD {
		t.amdgpu(i, g)
		for range max(g.Partitions, 1) {
			owners = append(owners, i)
		}
	}
	for id := range len(t.numa) {
		t.kfdNode(id, 0, fmt.Sprintf("cpu_cores_count %d\nsimd_count 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0",
			len(t.numa[id])))
	}
	part := 0
	for place, owner := range owners {
		part++
		if place == 0 || owners[place-1] != owner {
			part = 0
		}
		t.kfdGPU(n, owners, place, part)
	}
}

func (t *Tree) kfdNode(id, gpuID int, properties string) {
	t.Put(KFD(id, "properties"), properties)
	t.Put(KFD(id, "gpu_id"), fmt.Sprint(gpuID))
	t.Put(KFD(id, "name"), "ip discovery")
	t.Mkdir(KFD(id, "io_links"))
	t.Mkdir(KFD(id, "p2p_links"))
}

// hive returns the lowest GPU that links lead to from g, or -1 if it has none.
func (n Node) hive(g int) int {
	reached := map[int]bool{}
	for range n.AMD {
		for pair := range n.XGMI {
			if pair[0] == g || pair[1] == g || reached[pair[0]] || reached[pair[1]] {
				reached[pair[0]], reached[pair[1]] = true, true
			}
		}
	}
	for i := range n.AMD {
		if reached[i] {
			return i
		}
	}
	return -1
}

func (t *Tree) kfdGPU(n Node, owners []int, place, part int) {
	owner, first := owners[place], len(t.numa)
	g, id, hive := n.AMD[owner], first+place, n.hive(owner)
	var domain, bus, device, function int
	_, err := fmt.Sscanf(g.PCI, "%x:%x:%x.%x", &domain, &bus, &device, &function)
	t.check(err)
	location := bus<<8 | device<<3 | function | part
	if g.HighBits {
		location = bus<<8 | device<<3 | part<<28
	}
	share := cmp.Or(map[string]int{"DPX": 2, "QPX": 4, "CPX": g.Dies}[g.Mode], 1)
	t.kfdNode(id, 7000+id, fmt.Sprintf("cpu_cores_count 0\nsimd_count %d\nmem_banks_count 1\narray_count 8\n"+
		"simd_arrays_per_engine 1\ncu_per_simd_array 14\nsimd_per_cu 4\n"+
		"gfx_target_version %d\nvendor_id 4098\ndevice_id %d\nlocation_id %d\ndomain %d\n"+
		"drm_render_minor %d\nhive_id %d\nunique_id %d\nnum_xcc %d",
		4*g.ComputeUnits/share, g.GFX, g.Device, location, domain, g.Minor+part, (hive+1)*0x1001, g.uniqueID(), max(g.Dies/share, 1)))
	t.Put(KFD(id, "mem_banks/0/properties"), fmt.Sprintf("heap_type 1\nsize_in_bytes %d", g.GiB<<30/share-16<<20))

	count := 0
	link := func(from, index, kind, to, weight, low, high int) {
		t.Put(KFD(from, fmt.Sprintf("io_links/%d/properties", index)),
			fmt.Sprintf("type %d\nnode_from %d\nnode_to %d\nweight %d\nmin_bandwidth %d\nmax_bandwidth %d\nflags 1",
				kind, from, to, weight, low, high))
	}
	link(id, 0, 2, max(g.NUMA, 0), 20, 312, 32000)
	link(max(g.NUMA, 0), place, 2, id, 20, 312, 32000)
	for peerPlace, peer := range owners {
		if peerPlace == place || peer != owner && (hive < 0 || n.hive(peer) != hive) {
			continue
		}
		count++
		switch wired := n.XGMI[[2]int{min(owner, peer), max(owner, peer)}]; {
		case peer == owner:
			link(id, count, 11, first+peerPlace, 13, 819200, 819200)
		case g.Partitions > 1 || n.AMD[peer].Partitions > 1:
			link(id, count, 11, first+peerPlace, 41, 0, 0)
		case wired > 0:
			link(id, count, 11, first+peerPlace, 15, 50000, 50000*wired)
		default:
			link(id, count, 11, first+peerPlace, 30, 0, 0)
		}
	}
}

func (t *Tree) amdgpu(index int, g AMD) {
	dir := t.function(Function{PCI: g.PCI, Vendor: 0x1002, Device: g.Device, Class: 0x038000,
		NUMA: g.NUMA, Driver: "amdgpu", Bridges: g.Bridges})
	hwmon := fmt.Sprintf("hwmon/hwmon%d", index)
	files := map[string]string{
		"product_name": g.Name, "unique_id": fmt.Sprintf("%016x", g.uniqueID()),
		"serial_number": "SERIAL0001", "vbios_version": "113-D67301-073",
		"mem_info_vram_total": fmt.Sprint(g.GiB << 30), "mem_info_vram_used": "11534336",
		"gpu_busy_percent": "25", "current_compute_partition": g.Mode,
		"pp_dpm_sclk": "0: 500Mhz\n1: 1700Mhz *", "pp_dpm_mclk": "0: 400Mhz\n1: 1600Mhz *",
		"ras/umc_err_count": "ue: 0\nce: 0", "ras/gfx_err_count": "ue: 0\nce: 0", "ras/sdma_err_count": "ue: 0\nce: 0",
		"ras/mmhub_err_count": "ue: 0\nce: 0", "ras/aca_xgmi_wafl": "ue: 0\nce: 0\nde: 0", "ras/gpu_vram_bad_pages": " ",
		hwmon + "/name": "amdgpu", hwmon + "/in0_label": "vddgfx", hwmon + "/temp2_label": "junction",
		hwmon + "/temp2_input": "43500", hwmon + "/power1_average": "88000000",
	}
	if g.Mode != "" {
		files["current_memory_partition"] = "NPS1"
	}
	for name, value := range files {
		if value != "" {
			t.Put(dir+"/"+name, value)
		}
	}
	t.link("/sys/class/"+hwmon, dir+"/"+hwmon)
	t.link(dir+"/"+hwmon+"/device", dir)
	t.drm(dir, g.Minor)
	for spare := 1; g.Mode != "" && spare < 8; spare++ { // These exist whether a partition uses them or not.
		t.drm(fmt.Sprint("/sys/devices/platform/amdgpu_xcp_", 7*index+spare-1), g.Minor+spare)
	}
}

// drm numbers the cards without gaps, at which rocm-smi-lib 5 would stop.
func (t *Tree) drm(dir string, render int) {
	card := t.cards
	t.cards++
	for name, minor := range map[string]int{fmt.Sprint("card", card): card, fmt.Sprint("renderD", render): render} {
		t.Put(dir+"/drm/"+name+"/dev", fmt.Sprint("226:", minor))
		t.link(dir+"/drm/"+name+"/device", dir)
		t.link("/sys/class/drm/"+name, dir+"/drm/"+name)
		t.Device("/dev/dri/"+name, minor+1000)
	}
}
