package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// sitesGPULines returns the GPU lines for this node that do not come from the fragment.
func (j Judge) sitesGPULines(conf *slurmconf.GresConf) []slurmconf.Record {
	return slices.DeleteFunc(slices.Clone(conf.Records), func(r slurmconf.Record) bool {
		return r.Name != "gpu" || fileio.Same(r.File, j.Path)
	})
}

// standAside returns a fragment with only comments, which leaves the node as it would be without gresgen.
func (j Judge) standAside(ctx context.Context, own []slurmconf.Record) Candidate {
	n := j.View.Node
	why := fmt.Sprintf("the hook stands aside and writes no GPU lines, because your Name=gpu line at %s still covers this node",
		own[0].Position)
	c := j.Try(ctx, n, slurmconf.FragmentHeader+slurmconf.Comment("No GPUs: "+why))
	theirs := (&slurmconf.GresConf{Records: own}).GPUs(j.View.Site.Declared)
	return c.withNote(gres.Warning, codes.HookAside, why+"; "+differences(theirs, slurmconf.Records(n)[:len(n.GPUs)]),
		"to let gresgen configure this node, take the node out of your Name=gpu lines and restart slurmd")
}

// differences says how the site's GPUs differ from ours, with an example of each kind of difference.
func differences(theirs, ours []slurmconf.Record) string {
	var found []string
	if len(theirs) != len(ours) {
		found = append(found, fmt.Sprintf("you list %s where gresgen finds %d", wording.Count(len(theirs), "GPU file"), len(ours)))
	}
	for _, key := range []struct {
		name  string
		value func(slurmconf.Record) string
	}{
		{"File", func(r slurmconf.Record) string { return strings.Join(r.Files, ",") }},
		{"Type", func(r slurmconf.Record) string { return r.Type }},
		{"Cores", func(r slurmconf.Record) string { return r.Cores }},
		{"Links", func(r slurmconf.Record) string { return r.Links }},
		{"Flags", func(r slurmconf.Record) string { return r.Flags }},
	} {
		for i := range min(len(theirs), len(ours)) {
			if yours, mine := key.value(theirs[i]), key.value(ours[i]); yours != mine {
				found = append(found, fmt.Sprintf("GPU %d has %s=%.60s where gresgen would write %.60s",
					i, key.name, cmp.Or(yours, "(none)"), cmp.Or(mine, "none")))
				break
			}
		}
	}
	if found == nil {
		return "your lines and gresgen's are the same"
	}
	return strings.Join(found, ", and ")
}
