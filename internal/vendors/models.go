package vendors

import "strings"

// Model is what a PCI device id tells. The id is used because product names are often blank, and their spelling varies.
type Model struct {
	// Name is the short name that becomes Slurm's Type. Sites declare it, so a released one must not change.
	Name    string
	Product string
	// GFX is KFD's gfx_target_version.
	GFX int
	// Dies is the number of parts that the GPU can show as: AMD's CPX partitions. It is 0 if unknown.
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
