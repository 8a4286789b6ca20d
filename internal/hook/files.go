package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/store"
	"github.com/gresgen/gresgen/slurmconf"
)

func (h Hook) publish(ctx context.Context, n *gres.Node, fragment string) ([]string, error) {
	record, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	// Any user can hold this lock, and must not keep slurmd from starting; the renames are safe without it.
	release, _ := store.Lock(ctx, h.Dir, Grace/2)
	defer release()
	changed, err := store.Write(h.Dir,
		store.File{Name: Fragment, Content: []byte(fragment)},
		store.File{Name: "node.conf", Content: []byte(slurmconf.NodeLine(n.Name, n.Slurm) + "\n")},
		store.File{Name: "slurmd.env", Content: fmt.Appendf(nil, "GRESGEN_SLURMD_CONF=%q\n", slurmconf.DynamicConf(n.Slurm))},
		store.File{Name: nodeJSON, Content: append(record, '\n')})
	if err == nil {
		return changed, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Grace/4)
	defer cancel()
	if !h.filesExist(ctx) { // Emptying it works on a full disk.
		err = errors.Join(err, os.Truncate(filepath.Join(h.Dir, Fragment), 0))
	}
	return nil, fmt.Errorf("cannot write to %s: %w", h.Dir, err)
}

// Written returns the node that the hook wrote to dir in this boot, or nil.
func Written(dir string, cache *store.NodeCache) *gres.Node {
	path := filepath.Join(dir, nodeJSON)
	if !store.FromThisBoot(path) {
		return nil
	}
	n, _ := store.ReadNode(path, cache) // A damaged file is as good as none; the next run replaces it.
	return n
}

// Expected returns the GPUs that the hook has listed in this boot, those since lost included.
func Expected(written *gres.Node) []gres.GPU {
	missing := gres.Addresses(written.Missing)
	working := slices.DeleteFunc(slices.Clone(written.GPUs), func(g gres.GPU) bool { return slices.Contains(missing, g.PCI) })
	return append(working, written.Missing...)
}
