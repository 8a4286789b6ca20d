package merge

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"hash/maphash"
	"io"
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
		// Most texts are the same for all nodes. A million copies of them would slow the garbage collector down.
		for _, text := range p.texts() {
			shared, _ := c.texts.LoadOrStore(*text, *text)
			*text = shared.(string)
		}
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

// unpacker has the buffers for one record at a time. They are ten times its size.
type unpacker struct {
	reader io.Reader
	record bytes.Buffer
}

var unpackers = sync.Pool{New: func() any { return &unpacker{reader: flate.NewReader(nil)} }}

// unpack cannot fail, since pack has written the bytes.
func (p *Profile) unpack() *gres.Node {
	u := unpackers.Get().(*unpacker)
	defer unpackers.Put(u)
	_ = u.reader.(flate.Resetter).Reset(bytes.NewReader(p.packed), nil)
	u.record.Reset()
	_, _ = u.record.ReadFrom(u.reader)
	var n gres.Node
	_ = json.Unmarshal(u.record.Bytes(), &n)
	return &n
}

// DeviceFiles returns the device files in the node's snapshot, in order. It is nil for a node that sent JSON.
func (p *Profile) DeviceFiles() []string {
	if p.deviceFiles.Value() == "" {
		return nil
	}
	return strings.Split(p.deviceFiles.Value(), "\n")
}
