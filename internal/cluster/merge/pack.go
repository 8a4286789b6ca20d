package merge

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/gresgen/gresgen/gres"
)

var seed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(seed, text) }

// profileOf returns the profile that n shares with all equal nodes. It clears n's name, memory and GPU ids.
func (c *Cluster) profileOf(n *gres.Node, deviceFiles []string) *Profile {
	n.Name, n.MemoryMiB, n.Slurm.RealMemory = "", 0, 0
	n.Findings = slices.DeleteFunc(n.Findings, func(f gres.Finding) bool { return f.File != "" })
	if n.Declared != nil {
		declared := *n.Declared
		declared.Line, n.Declared = 0, &declared
	}
	for _, gpus := range [][]gres.GPU{n.GPUs, n.LeftOut, n.Missing} {
		for i := range gpus {
			gpus[i].UniqueID = ""
		}
	}
	record, _ := json.Marshal(n) // A node always encodes.
	files := strings.Join(deviceFiles, "\n")
	key := [2]uint64{maphash.Bytes(seed, record), hash(files)}
	stored, known := c.profiles.Load(key)
	if !known {
		p := newProfile(n)
		p.packed, p.deviceFiles = pack(record), unique.Make(files)
		stored, known = c.profiles.LoadOrStore(key, p)
		if !known {
			c.held.Add(int64(p.size()))
		}
	}
	return stored.(*Profile)
}

// A compressor is large, and slow to make.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // Only a wrong level is an error.
	return w
}}

// pack shrinks a record to a fifth, which lets 100,000 different nodes fit.
func pack(record []byte) []byte {
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	var packed bytes.Buffer
	w.Reset(&packed)
	_, _ = w.Write(record) // A buffer does not fail.
	_ = w.Close()
	return bytes.Clone(packed.Bytes())
}

func (p *Profile) unpack() *gres.Node {
	var n gres.Node
	_ = json.NewDecoder(flate.NewReader(bytes.NewReader(p.packed))).Decode(&n) // pack has written it.
	return &n
}

// DeviceFiles returns the device files in the node's snapshot, in order. It is nil for a node that sent JSON.
func (p *Profile) DeviceFiles() []string {
	if p.deviceFiles.Value() == "" {
		return nil
	}
	return strings.Split(p.deviceFiles.Value(), "\n")
}
