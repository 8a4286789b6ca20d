// Package patch works out the smallest change that hands a site's healthy nodes over to the hook, as a unified diff.
//
// It plans a change for each node, drafts the edits, reads the edited files back, and compares them with today's.
// A node that would lose something of the site's has its plan taken back, and the patch is drafted again.
package patch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
)

// Patch is a diff, and what its reader should know.
type Patch struct {
	Diff  string
	Notes []merge.Finding
}

// maker is one run of Make.
type maker struct {
	site    *fleet.Site
	members []*merge.Member
	before  *reading
	// offers has what each node gives to jobs under today's files.
	offers map[*merge.Member]*offer
	// plans has an entry for each healthy node that answered.
	plans map[string]*plan
	// memory has the new RealMemory of the nodes that get one.
	memory map[string]int
	// spelling maps each of gresgen's GPU types to the site's name for it.
	spelling map[string]string
	notes    notes
}

// draft is one attempt at the patch.
type draft struct {
	*maker
	files files
	// remarks are the notes that hold only if this draft is the last.
	remarks notes
	// losses is empty if the draft may be printed.
	losses wording.Groups[loss, *merge.Member]
}

// Make returns the patch for `patch -p1` in the folder of slurmConf, which is the site's slurm.conf.
func Make(ctx context.Context, slurmConf string, site *fleet.Site, cluster *merge.Cluster) (Patch, error) {
	var source conftext.Source
	if err := source.Read(slurmConf); err != nil {
		return Patch{}, err
	}
	m := &maker{site: site, members: cluster.Members(), before: newReading(site, source.Lines),
		offers: map[*merge.Member]*offer{}, plans: map[string]*plan{}, memory: map[string]int{}, spelling: map[string]string{}}
	if err := m.planAll(ctx); err != nil {
		return Patch{}, err
	}
	if silent := slices.Concat(cluster.Silent(site.Declared)); len(silent) > 0 {
		m.notes.skip(silent, "did not answer", "if it has GPUs, ask it again and make another patch")
	}
	for { // Each round withdraws part of a plan, so the loop ends.
		d := &draft{maker: m, files: files{}}
		if err := d.edit(slurmConf); err != nil {
			return Patch{}, err
		}
		if err := d.readBack(ctx, slurmConf); err != nil {
			return Patch{}, err
		}
		if !m.takeBack(&d.losses) {
			diff, err := d.diff(filepath.Dir(slurmConf))
			return Patch{diff, inOrder(m.notes, d.remarks)}, err
		}
	}
}

func (d *draft) edit(slurmConf string) error {
	if err := d.editSlurmConf(slurmConf); err != nil {
		return err
	}
	return d.editGresConf()
}

// takeBack withdraws the handover of the nodes that would lose something, or else the rest of their plan.
// It reports whether there were any.
func (m *maker) takeBack(losses *wording.Groups[loss, *merge.Member]) (found bool) {
	reduced := map[*plan]*plan{}
	for l, members := range losses.All() {
		found = true
		for _, name := range merge.Names(members) {
			p := m.plans[name]
			if p.handOver && (m.memory[name] > 0 || p.geometry.CPUs > 0) {
				reduced[p] = cmp.Or(reduced[p], &plan{geometry: p.geometry})
				m.plans[name] = reduced[p]
				m.notes.add(codes.PatchSkips, []string{name}, "its GPU configuration is left as it is: "+l.why, l.remedy)
				continue
			}
			delete(m.plans, name)
			delete(m.memory, name)
			m.notes.skip([]string{name}, l.why, l.remedy)
		}
	}
	return found
}

func (m *maker) isHandedOver(name string) bool { return m.plans[name] != nil && m.plans[name].handOver }

// untouched returns the nodes that have GPUs, or are declared with some, and do not go over to the hook.
func (m *maker) untouched() []string {
	var names []string
	for name, d := range m.site.Declared {
		if gres.Total(d.Gres, "gpu") > 0 {
			names = append(names, name)
		}
	}
	for _, member := range m.members {
		if m.offers[member].hasGPUs {
			names = append(names, member.Name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), m.isHandedOver)
}

func (d *draft) diff(folder string) (string, error) {
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(d.files)) {
		f := d.files[path]
		if len(f.edits) == 0 {
			continue
		}
		name, err := f.nameIn(folder)
		if err != nil {
			return "", err
		}
		if !filepath.IsLocal(name) {
			d.remarks.review(nil, f.path+" lies outside slurm.conf's folder, so patch will not find it",
				"give patch the file's name when it asks")
		}
		part, err := f.diff(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", f.path, err)
		}
		b.WriteString(part)
	}
	return b.String(), nil
}
