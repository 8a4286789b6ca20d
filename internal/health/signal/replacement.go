package signal

import (
	"cmp"
	"maps"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// replacement finds a GPU that has taken another's place, and forgets the old one's errors.
type replacement struct {
	alreadyRead
	onlyWarns
}

func (replacement) Judge(p *Pass) {
	for _, pci := range gres.Addresses(p.Node.GPUs) {
		g := gres.At(p.Node.GPUs, pci)[0]
		if g.UniqueID == "" || g.MIG != nil {
			continue
		}
		key := pci + "/" + g.Mode() // Newer kernels give each partition an id of its own.
		former := p.Known.IDs[key]
		p.Known.IDs[key] = g.UniqueID
		if former != "" && former != g.UniqueID {
			isOld := func(key string, _ int) bool { return strings.HasPrefix(key, pci+"/") }
			maps.DeleteFunc(p.Known.Uncorrectable, isOld)
			maps.DeleteFunc(p.Known.Corrected, isOld)
			delete(p.Known.FailedPages, pci)
		}
		recorded := gres.At(cmp.Or(p.Accepted, &gres.Node{}).GPUs, pci)
		if len(recorded) > 0 && recorded[0].MIG == nil && recorded[0].Mode() == g.Mode() {
			former = cmp.Or(recorded[0].UniqueID, former)
		}
		if former != "" && former != g.UniqueID {
			p.add(finding(gres.Info, codes.GPUReplaced, pci, "run `gresgen accept`",
				"the GPU was replaced (%s is now %s), and its error counts start again", former, g.UniqueID))
		}
	}
}
