// Package patch works out the least change that hands a site's healthy nodes over to the hook, as a unified diff.
package patch

import (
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
	"github.com/gresgen/gresgen/internal/wording"
)

// Patch is a diff, and what its reader should know.
type Patch struct {
	Diff  string
	Notes []merge.Finding
}

// maker is one run of Make.
type maker struct {
	site  *fleet.Site
	files files
	notes fleet.Folder
	// plans has an entry for each healthy node that answered.
	plans map[string]*plan
	// memory has the new RealMemory of the nodes that get one.
	memory map[string]int
	// types is what the healthy nodes will have, and spelling the site's word for each of ours.
	types    fleet.Types
	spelling map[string]string
}

// Make returns the patch for `patch -p1` in the folder of slurmConf, which is the site's slurm.conf.
func Make(ctx context.Context, slurmConf string, site *fleet.Site, cluster *merge.Cluster) (Patch, error) {
	m := &maker{site: site, files: files{}, plans: map[string]*plan{}, memory: map[string]int{}, spelling: map[string]string{}}
	lines, err := m.files.statements(site.Config.Lines())
	if err != nil {
		return Patch{}, err
	}
	healthy := m.healthy(cluster.Members())
	if err := site.Judge(ctx, healthy, m.plan); err != nil {
		return Patch{}, err
	}
	m.planMemory(healthy)
	if err := m.editSlurmConf(slurmConf, lines, healthy); err != nil {
		return Patch{}, err
	}
	if err := m.editGresConf(); err != nil {
		return Patch{}, err
	}
	m.noteOthers(cluster)
	diff, err := m.diff(filepath.Dir(slurmConf))
	return Patch{diff, m.notes.Findings()}, err
}

// skip notes nodes that the patch leaves as they are.
func (m *maker) skip(nodes []string, why, remedy string) {
	m.notes.Add(gres.Finding{Severity: gres.Warning, Code: codes.PatchSkips, Message: wording.Printable("left as it is: " + why), Remedy: remedy}, nodes...)
}

// review notes something to think of before the patch is applied.
func (m *maker) review(nodes []string, what, remedy string) {
	m.notes.Add(gres.Finding{Severity: gres.Warning, Code: codes.PatchReview, Message: wording.Printable(what), Remedy: remedy}, nodes...)
}

// noteOthers tells of the nodes that did not answer, and of accounting for types that no node will have.
func (m *maker) noteOthers(cluster *merge.Cluster) {
	withGPUs, without := cluster.Silent(m.site.Declared)
	if silent := slices.Concat(withGPUs, without); len(silent) > 0 {
		m.skip(silent, "did not answer", "if it has GPUs, ask it again and make another patch")
	}
	for _, f := range m.site.CheckTRES(m.types, m.untouched()) {
		m.notes.Add(f)
	}
}

// untouched returns the nodes that are declared with GPUs, and do not go over to the hook.
func (m *maker) untouched() []string {
	var names []string
	for name, d := range m.site.Declared {
		if gres.Total(d.Gres, "gpu") > 0 && !m.isHandedOver(name) {
			names = append(names, name)
		}
	}
	return names
}

func (m *maker) isHandedOver(name string) bool { return m.plans[name] != nil && m.plans[name].handOver }

func (m *maker) diff(folder string) (string, error) {
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(m.files)) {
		f := m.files[path]
		if len(f.edits) == 0 {
			continue
		}
		name, err := f.nameIn(folder)
		if err != nil {
			return "", err
		}
		if !filepath.IsLocal(name) {
			m.review(nil, path+" lies outside slurm.conf's folder, so patch will not find it", "give patch the file's name when it asks")
		}
		part, err := f.diff(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		b.WriteString(part)
	}
	return b.String(), nil
}
