package vendors

import "strings"

// Model is what is known about a PCI device id. The id is used because product names are often blank, and their spelling varies.
type Model struct {
	// Name is the short name that becomes Slurm's Type. Sites declare it, so a released one must not change.
	Name    string
	Product string
	// GFX is KFD's gfx_target_version.
	GFX int
	// Dies is the number of devices that the GPU can be divided into: AMD's CPX partitions, or Intel's tiles. It is 0 if unknown.
	Dies int
}

// byID gives each of the ids in a key its own entry.
func byID(rows map[string]Model) map[string]Model {
	models := map[string]Model{}
	for ids, model := range rows {
		for id := range strings.FieldsSeq(ids) {
			models[id] = model
		}
	}
	return models
}

var amdModels = byID(map[string]Model{
	"6860 686c":           {Name: "mi25", Product: "AMD Radeon Instinct MI25", GFX: 90000},
	"66a1":                {Name: "mi50", Product: "AMD Instinct MI60 / MI50", GFX: 90006},
	"738c 738e":           {Name: "mi100", Product: "AMD Instinct MI100", GFX: 90008},
	"740f 7410":           {Name: "mi210", Product: "AMD Instinct MI210", GFX: 90010},
	"740c":                {Name: "mi250", Product: "AMD Instinct MI250X / MI250", GFX: 90010},
	"7408":                {Name: "mi250x", Product: "AMD Instinct MI250X", GFX: 90010},
	"74a0 74b4":           {Name: "mi300a", Product: "AMD Instinct MI300A", GFX: 90402, Dies: 6},
	"74a1 74a9 74b5 74bd": {Name: "mi300x", Product: "AMD Instinct MI300X", GFX: 90402, Dies: 8},
	"74a2 74a8 74b6 74bc": {Name: "mi308x", Product: "AMD Instinct MI308X", GFX: 90402, Dies: 4},
	"74a5 74b9":           {Name: "mi325x", Product: "AMD Instinct MI325X", GFX: 90402, Dies: 8},
	"75a0 75b0":           {Name: "mi350x", Product: "AMD Instinct MI350X", GFX: 90500, Dies: 8},
	"75a3 75b3":           {Name: "mi355x", Product: "AMD Instinct MI355X", GFX: 90500, Dies: 8},
	"75a2 75b2":           {Name: "mi358", Product: "AMD Instinct MI358", GFX: 90500},
	"75a8 75b8":           {Name: "mi350p", Product: "AMD Instinct MI350P", GFX: 90500},
	"73a3":                {Name: "w6800", Product: "AMD Radeon Pro W6800", GFX: 100300},
	"745e":                {Name: "w7800", Product: "AMD Radeon Pro W7800", GFX: 110000},
	"7448 744a 744b":      {Name: "w7900", Product: "AMD Radeon Pro W7900", GFX: 110000},
})

// nvidiaModels names the data-centre cards even while the driver says "Model: Unknown".
var nvidiaModels = byID(map[string]Model{
	"1db1 1db4 1db5 1db6": {Name: "v100"},
	"1eb8":                {Name: "t4"},
	"20b0 20b2 20b5 20f1": {Name: "a100"},
	"20b7":                {Name: "a30"},
	"2235":                {Name: "a40"},
	"2236":                {Name: "a10"},
	"2321 2330 2331":      {Name: "h100"},
	"2335":                {Name: "h200"},
	"26b5":                {Name: "l40"},
	"26b9":                {Name: "l40s"},
	"27b8":                {Name: "l4"},
})

// intelModels has only discrete cards, which is the one safe way to leave out integrated graphics.
var intelModels = byID(map[string]Model{
	"0bd4 0bd5 0bd6":      {Name: "max_1550", Product: "Intel(R) Data Center GPU Max 1550", Dies: 2},
	"0b69":                {Name: "max_1450", Product: "Intel(R) Data Center GPU Max 1450", Dies: 2},
	"0bd7 0bd8":           {Name: "max_1350", Product: "Intel(R) Data Center GPU Max 1350", Dies: 2},
	"0bd9 0bda 0bdb 0b6e": {Name: "max_1100", Product: "Intel(R) Data Center GPU Max 1100"},
	"56c0":                {Name: "flex_170", Product: "Intel(R) Data Center GPU Flex 170"},
	"56c1":                {Name: "flex_140", Product: "Intel(R) Data Center GPU Flex 140"},
	"56c2":                {Name: "flex_170v", Product: "Intel(R) Data Center GPU Flex 170V"},
	"56a0":                {Name: "arc_a770", Product: "Intel(R) Arc(TM) A770 Graphics"},
	"56a1":                {Name: "arc_a750", Product: "Intel(R) Arc(TM) A750 Graphics"},
	"56a2":                {Name: "arc_a580", Product: "Intel(R) Arc(TM) A580 Graphics"},
	"56a5":                {Name: "arc_a380", Product: "Intel(R) Arc(TM) A380 Graphics"},
	"56a6":                {Name: "arc_a310", Product: "Intel(R) Arc(TM) A310 Graphics"},
	"56b1":                {Name: "arc_pro_a40", Product: "Intel(R) Arc(TM) Pro A40/A50 Graphics"},
	"56b3":                {Name: "arc_pro_a60", Product: "Intel(R) Arc(TM) Pro A60 Graphics"},
	"e20b e209":           {Name: "arc_b580", Product: "Intel(R) Arc(TM) B580 Graphics"},
	"e20c":                {Name: "arc_b570", Product: "Intel(R) Arc(TM) B570 Graphics"},
	"e212":                {Name: "arc_pro_b50", Product: "Intel(R) Arc(TM) Pro B50 Graphics"},
	"e211":                {Name: "arc_pro_b60", Product: "Intel(R) Arc(TM) Pro B60 Graphics"},
	"e222":                {Name: "arc_pro_b65", Product: "Intel(R) Arc(TM) Pro B65 Graphics"},
	"e223":                {Name: "arc_pro_b70", Product: "Intel(R) Arc(TM) Pro B70 Graphics"},
})
