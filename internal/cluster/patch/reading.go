package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// reading is the site's files as Slurm reads them, before or after the patch.
type reading struct {
	site  *fleet.Site
	nodes map[string]declaration
	// settings are the lines of slurm.conf that are not about single nodes.
	settings []conftext.Line
	groups   groups
}

// declaration is a node's line, and its place among that line's names.
type declaration struct {
	*declaringLine
	place int
}

type declaringLine struct {
	conftext.NodeLine
	lists []perNodeList
}

func newReading(site *fleet.Site, lines []conftext.Line) *reading {
	r := &reading{site: site, nodes: make(map[string]declaration, len(site.Declared))}
	for _, node := range slices.Backward(conftext.NodeLines(lines)) { // The first line wins.
		l := &declaringLine{node, perNodeLists(node)}
		for place, name := range slices.Backward(l.lists[0].items) {
			r.nodes[name] = declaration{l, place}
		}
	}
	for _, l := range lines {
		if l.Key() != "nodename" || l.Junk != "" {
			r.settings = append(r.settings, l)
		}
	}
	r.groups = groupsOf(r.settings)
	return r
}

func (r *reading) setting(key string) (value string) {
	for _, l := range r.settings {
		value = cmp.Or(l.Get(key), value)
	}
	return value
}

// value returns what a key is for this one node.
func (d declaration) value(key string) string {
	for _, list := range d.lists {
		if strings.EqualFold(list.key[0], key) {
			return list.items[d.place]
		}
	}
	return d.Setting(key).Value
}

// readBack reads the draft's files as Slurm and the hook will, and compares them with today's.
// slurmconf reads only from disk, so they go into a temporary folder, each with its includes resolved.
func (d *draft) readBack(ctx context.Context, slurmConf string) error {
	dir, err := os.MkdirTemp("", "gresgen-patch-")
	if err != nil {
		return fmt.Errorf("cannot read the patched files back: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	after, err := d.copyTo(dir, slurmConf)
	if err != nil {
		return fmt.Errorf("cannot read the patched files back: %w", err)
	}
	if err := d.guard(after); err != nil {
		return err
	}
	d.compareDeclarations(after)
	return d.compareOffers(ctx, after, dir)
}

// fragmentMark stands for the fragment's Include among the lines.
const fragmentMark = "IncludesFragment=yes"

func (d *draft) copyTo(dir, slurmConf string) (*reading, error) {
	texts := map[string]string{d.site.Fragment: fragmentMark}
	for _, f := range d.files {
		text, err := udiff.Apply(f.text, f.edits)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		texts[f.path] = text
	}
	escape := strings.NewReplacer(`\`, `\\`, "#", `\#`)
	flatten := func(source *conftext.Source, path, name string) error {
		if err := source.Read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		var b strings.Builder
		for _, l := range source.Lines {
			if l.Text == fragmentMark {
				l.Text = "Include " + d.site.Fragment
			}
			b.WriteString(escape.Replace(l.Text) + "\n")
		}
		return os.WriteFile(filepath.Join(dir, name), []byte(b.String()), 0o600)
	}
	main := &conftext.Source{Substitutes: texts}
	err := errors.Join(
		flatten(main, slurmConf, "slurm.conf"),
		flatten(&conftext.Source{Substitutes: texts}, d.site.GresPath, "gres.conf"),
		flatten(&conftext.Source{Cluster: main.Cluster}, d.site.Config.Beside("cgroup.conf"), "cgroup.conf"))
	if err != nil {
		return nil, err
	}
	site, err := fleet.Open(filepath.Join(dir, "slurm.conf"), "", d.site.Fragment, d.site.Policy)
	if err != nil {
		return nil, err
	}
	return newReading(site, main.Lines), nil
}
