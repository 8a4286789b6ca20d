package sim

import "fmt"

// The cards of the fixtures.
var (
	MI210  = Card{Device: 0x740f, GFX: 90010, ComputeUnits: 104, GiB: 64, Name: "AMD Instinct MI210"}
	MI250X = Card{Device: 0x7408, GFX: 90010, ComputeUnits: 110, GiB: 64, Name: "AMD Instinct MI250X"}
	MI300X = Card{Device: 0x74a1, GFX: 90402, ComputeUnits: 304, Dies: 8, GiB: 192, Name: "AMD Instinct MI300X OAM"}
	W7900  = Card{Device: 0x7448, GFX: 110000, ComputeUnits: 96, GiB: 48}
	// Raphael is the graphics inside a desktop Ryzen.
	Raphael = Card{Device: 0x164e, GFX: 100306, ComputeUnits: 2, GiB: 1}
)

// Address is the PCI address of the fixtures' GPU number i.
func Address(i int) string { return fmt.Sprintf("0000:%02x:00.0", 0x14+0x1c*i) }

// row spreads count cards evenly over two NUMA nodes.
func row(card Card, count, minorStep int) []AMD {
	gpus := make([]AMD, count)
	for i := range gpus {
		gpus[i] = AMD{Card: card, PCI: Address(i), NUMA: 2 * i / count, Minor: 128 + minorStep*i}
	}
	return gpus
}

func onOneSocket(gpus []AMD) []AMD {
	for i := range gpus {
		gpus[i].NUMA = 0
	}
	return gpus
}

func mesh(into map[[2]int]int, first, last int) map[[2]int]int {
	for a := first; a <= last; a++ {
		for b := a + 1; b <= last; b++ {
			into[[2]int{a, b}] = 1
		}
	}
	return into
}

var (
	small = CPU{Sockets: 2, Cores: 8, Threads: 2}
	desk  = CPU{Sockets: 1, Cores: 8, Threads: 2}
	bmc   = Function{PCI: "0000:03:00.0", Vendor: 0x1a03, Device: 0x2000, Class: 0x030000, Driver: "ast"}
)

// mi250x has the link counts that AMD publishes for four MI250X.
func mi250x() Node {
	return Node{CPU: CPU{Sockets: 2, Cores: 64, Threads: 1, L3: 8}, AMD: row(MI250X, 8, 1), AMDVersion: "6.10.5",
		XGMI: map[[2]int]int{{0, 1}: 4, {2, 3}: 4, {4, 5}: 4, {6, 7}: 4, {0, 6}: 2, {2, 4}: 2,
			{0, 2}: 1, {1, 3}: 1, {1, 5}: 1, {3, 7}: 1, {4, 6}: 1, {5, 7}: 1},
		Other: []Function{bmc,
			{PCI: "0000:21:00.0", Vendor: 0x15b3, Device: 0x101b, Class: 0x020700, Driver: "mlx5_core", InfiniBand: "mlx5_0"},
			{PCI: "0000:a1:00.0", Vendor: 0x15b3, Device: 0x101b, Class: 0x020700, Driver: "mlx5_core", InfiniBand: "mlx5_1", NUMA: 1}}}
}

func nps4() Node {
	n := mi250x()
	n.CPU = CPU{Sockets: 1, Cores: 64, Threads: 2, NUMA: 4, L3: 8}
	for i := range n.AMD {
		n.AMD[i].NUMA = []int{3, 1, 0, 2}[i/2]
	}
	return n
}

func mi300x(mode string, partitions int) Node {
	n := Node{CPU: CPU{Sockets: 2, Cores: 48, Threads: 2, L3: 8}, AMD: row(MI300X, 8, 8),
		AMDVersion: "6.12.12", XGMI: mesh(map[[2]int]int{}, 0, 7), Other: []Function{bmc}}
	for i := range n.AMD {
		bridge := func(offset, device int) string { return fmt.Sprintf("0000:%02x:%02x.0", 0x14+0x1c*i-offset, device) }
		g := &n.AMD[i]
		g.Mode, g.Partitions, g.Bridges = mode, partitions, []string{bridge(4, 1), bridge(3, 0), bridge(2, 0)}
		n.Other = append(n.Other, Function{PCI: bridge(-1, 0), Vendor: 0x15b3, Device: 0x1021,
			Class: 0x020700, NUMA: g.NUMA, Driver: "mlx5_core",
			InfiniBand: fmt.Sprint("mlx5_", i), Bridges: []string{bridge(4, 1), bridge(3, 0), bridge(2, 1)}})
	}
	return n
}

func a100() Node {
	n := Node{CPU: CPU{Sockets: 2, Cores: 8, Threads: 2, Alternating: true}}
	for i, minor := range []int{2, 3, 0, 1} {
		g := NVIDIA{PCI: Address(i), Model: "NVIDIA A100-SXM4-40GB", Device: 0x20b0, NUMA: i / 2, Minor: minor}
		for peer := range 16 {
			if peer/4 != i {
				g.Peers = append(g.Peers, Address(peer/4))
			}
		}
		n.NVIDIA = append(n.NVIDIA, g)
	}
	return n
}

// Fixtures makes nodes by name. Each is named for what is odd about it.
var Fixtures = map[string]func() Node{
	"cpu-only": func() Node { return Node{CPU: small, Other: []Function{bmc}} },
	"mi210":    func() Node { return Node{CPU: small, AMD: row(MI210, 4, 1), XGMI: mesh(map[[2]int]int{}, 0, 3)} },
	"mi250x":   mi250x,
	"mi300x":   func() Node { return mi300x("SPX", 1) },
	"a100":     a100,

	"mi210-three-orders": func() Node { // KFD, PCI and render order all differ; two hives.
		n := Node{CPU: small, AMD: row(MI210, 8, 1), XGMI: mesh(mesh(map[[2]int]int{}, 0, 3), 4, 7)}
		for i, place := range []int{3, 1, 0, 2, 7, 5, 4, 6} {
			n.AMD[i].PCI, n.AMD[i].Minor = Address(place), 128+i^1
		}
		return n
	},
	"mi210-crossed-pairs": func() Node { // The bridges join GPUs that are not neighbours in the order.
		return Node{CPU: desk, AMD: onOneSocket(row(MI210, 4, 1)), XGMI: map[[2]int]int{{0, 2}: 3, {1, 3}: 3}}
	},
	"mi250x-nps4": nps4,
	"slingshot": func() Node { // Frontier's and LUMI's layout: two GPUs to a card, beside a management port.
		n := nps4()
		n.Other = []Function{{PCI: "0000:01:00.0", Vendor: 0x8086, Device: 0x1533, Class: 0x020000,
			Driver: "igb", Ethernet: "eno1", NUMA: 3}}
		for i, numa := range []int{3, 1, 0, 2} {
			n.Other = append(n.Other, Function{PCI: fmt.Sprintf("0000:f%d:00.0", i), Vendor: 0x17db,
				Device: 0x0501, Class: 0x020000, Driver: "cxi_core",
				Slingshot: fmt.Sprint("cxi", i), Ethernet: fmt.Sprint("hsn", i), NUMA: numa})
		}
		return n
	},
	"paired-cards": func() Node { // Each pair of GPUs is equally near two cards, and half of the NUMA nodes have no GPU.
		n := Node{CPU: CPU{Sockets: 2, Cores: 16, Threads: 2, NUMA: 2, L3: 4}, AMD: row(MI210, 4, 1)}
		for i := range n.AMD {
			bridges := []string{fmt.Sprintf("0000:0%d:01.0", i/2+1), fmt.Sprintf("0000:0%d:00.0", i/2+5)}
			n.AMD[i].NUMA, n.AMD[i].Bridges = 1+i/2*2, bridges
			n.Other = append(n.Other, Function{PCI: fmt.Sprintf("0000:f%d:00.0", i), Vendor: 0x15b3,
				Device: 0x101b, Class: 0x020700, Driver: "mlx5_core",
				InfiniBand: fmt.Sprint("mlx5_", i), NUMA: n.AMD[i].NUMA, Bridges: bridges})
		}
		return n
	},
	"mi300x-cpx": func() Node { // DRM minors have run out.
		n := mi300x("CPX", 8)
		n.AMD[7].Partitions = 7
		return n
	},
	"modes-interleave": func() Node {
		n := Node{CPU: small, AMD: row(MI300X, 3, 8), XGMI: mesh(map[[2]int]int{}, 0, 2)}
		n.AMD[0].Mode, n.AMD[2].Mode = "SPX", "SPX"
		n.AMD[1].Mode, n.AMD[1].Partitions, n.AMD[1].HighBits = "DPX", 2, true
		return n
	},
	"virtual-functions": func() Node { // Functions of one device, in a domain past 16 bits.
		n := Node{CPU: small, AMD: row(Card{Device: 0x7410, GFX: 90010, ComputeUnits: 104, GiB: 64}, 2, 1)}
		n.AMD[0].PCI, n.AMD[1].PCI = "10000:01:00.0", "10000:01:00.1"
		return n
	},
	"unknown-card": func() Node { // on two sockets, of which the firmware names neither
		card := Card{Device: 0x7fff, GFX: 130001, ComputeUnits: 64, GiB: 32, Name: "<b>\"$(x)\" \x1b[2J # &"}
		return Node{CPU: small, AMD: []AMD{{Card: card, PCI: Address(0), NUMA: -1, Minor: 128}}}
	},
	"integrated-last": func() Node {
		return Node{CPU: desk, AMD: []AMD{{Card: W7900, PCI: Address(0), NUMA: -1, Minor: 128},
			{Card: Raphael, PCI: Address(1), NUMA: -1, Minor: 129}}}
	},
	"integrated-first": func() Node {
		return Node{CPU: desk, AMD: []AMD{{Card: Raphael, PCI: Address(0), NUMA: -1, Minor: 128},
			{Card: W7900, PCI: Address(1), NUMA: -1, Minor: 129}}}
	},
	"without-drivers": func() Node { // One works; one was refused, one went to a VM, and KFD turned one down.
		n := Node{CPU: small, AMD: row(MI210, 1, 1)}
		for i, driver := range []string{"", "vfio-pci", "amdgpu"} {
			n.Other = append(n.Other, Function{PCI: Address(i + 1), Vendor: 0x1002, Device: 0x740f, Class: 0x038000, Driver: driver})
		}
		return n
	},
	"alternating-sub-numa": func() Node {
		n := Node{CPU: CPU{Sockets: 2, Cores: 8, Threads: 2, NUMA: 2, Alternating: true}, AMD: row(MI210, 4, 1)}
		for i, numa := range []int{0, 2, 1, 3} {
			n.AMD[i].NUMA = numa
		}
		return n
	},
	"cores-offline": func() Node {
		return Node{CPU: CPU{Sockets: 2, Cores: 8, Threads: 1, Offline: []int{14, 15}}, AMD: row(MI210, 2, 1)}
	},
	"a100-mig": func() Node { // whole, whole, sliced, and in MIG mode without instances
		n := a100()
		n.NVIDIA[2].MIG, n.NVIDIA[3].MIG = true, true
		n.NVIDIA[2].Instances = []Instance{
			{GI: 1, GISlices: 3, CISlices: 3, MiB: 20096}, {GI: 2, GISlices: 3, CISlices: 1, MiB: 20096},
			{GI: 9, GISlices: 1, CISlices: 1, MiB: 4864}}
		return n
	},
	"h100-nvswitch": func() Node {
		n := Node{CPU: small}
		for i := range 4 {
			n.NVIDIA = append(n.NVIDIA, NVIDIA{PCI: Address(i), Model: "Unknown", Device: 0x2330,
				NUMA: i / 2, Minor: i, SwitchLinks: 18, Excluded: i == 1})
		}
		return n
	},
	"intel-max": func() Node { // beside integrated graphics, and with render nodes out of PCI order
		n := Node{CPU: small, Other: []Function{{PCI: "0000:00:02.0", Vendor: 0x8086, Device: 0xa780,
			Class: 0x030000, Driver: "i915", Render: 128}}}
		for i, minor := range []int{130, 129, 131, 132} {
			n.Other = append(n.Other, Function{PCI: Address(i), Vendor: 0x8086, Device: 0x0bd5,
				Class: 0x038000, NUMA: i / 2, Driver: "i915", Render: minor})
		}
		return n
	},
	"grace-hopper": func() Node { // The GPU's memory is a NUMA node, and part of MemTotal.
		return Node{CPU: CPU{Sockets: 1, Cores: 72, Threads: 1},
			NVIDIA: []NVIDIA{{PCI: "0009:01:00.0", Model: "NVIDIA GH200 120GB", Device: 0x2342, CoherentMiB: 9728}}}
	},
	"both-vendors": func() Node {
		return Node{CPU: small, AMD: row(MI210, 2, 1), NVIDIA: []NVIDIA{
			{PCI: Address(2), Model: "NVIDIA L40S", Device: 0x26b9, NUMA: 1},
			{PCI: Address(3), Model: "NVIDIA L40S", Device: 0x26b9, NUMA: 1, Minor: 1}}}
	},
}
