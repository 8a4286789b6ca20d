package slurmconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

const maxLinkCount = 1023

// checkLinksSyntax judges the form of a line's Links. listed are the GPUs of gres.conf, and kept those that Slurm keeps.
func (c *checker) checkLinksSyntax(r Record, listed, kept []Record, isKept bool) {
	if r.Links == "" {
		return
	}
	values := strings.Split(r.Links, ",")
	selves := 0
	for _, value := range values {
		count, err := strconv.Atoi(value)
		if err != nil || count < -1 || count > maxLinkCount {
			c.fail(noEffect, codes.Links, r.Position, c.rightLine(r),
				"%.20q in Links is not a number from -1 to %d, so Slurm ignores the Links", value, maxLinkCount)
			return
		}
		if count == -1 {
			selves++
		}
	}
	// Slurm reads Links only when it has reason to tell the GPUs apart.
	shared := c.Config != nil && (c.enabled("shard") || c.enabled("mps")) && c.release.ValidatesEveryLine()
	read := isKept && (len(c.declared.GPUTypes()) > 0 || shared || slices.ContainsFunc(kept, func(r Record) bool { return r.Cores != "" }))
	switch {
	case selves != 1:
		c.fail(noEffect, codes.Links, r.Position, c.rightLine(r), "Links needs exactly one -1, for the GPU itself, so Slurm ignores it")
	case read && len(values) > len(kept) && len(kept) >= gres.Total(c.declared.Gres, "gpu"):
		c.fail(gres.NodeInvalid, codes.Links, r.Position, "declare every GPU, or remove Links",
			"Links has %d values, and Slurm keeps %s", len(values), wording.Count(len(kept), "GPU"))
	case len(r.Files) > 1 && !r.Multiple:
		c.fail(noEffect, codes.Links, r.Position, c.rightLine(r), "Links needs one file a line, so Slurm misplaces jobs")
	case len(values) != len(listed) && len(values) != len(c.node.GPUs):
		c.fail(noEffect, codes.Links, r.Position, c.rightLine(r),
			"Links has %d values for %s, so Slurm misplaces jobs", len(values), wording.Count(len(listed), "GPU"))
	}
}

// checkLinks compares Links with the wiring. Partitions of one GPU may have any count that ranks them first.
func (c *checker) checkLinks(listed []match) {
	place := make([]int, len(listed))
	for i, m := range listed {
		place[i] = slices.IndexFunc(c.node.GPUs, m.Names)
	}
	if slices.Contains(place, -1) || c.checkBackwards(listed) {
		return
	}
	for i, m := range listed {
		if len(m.gpu.Links) != len(c.node.GPUs) {
			continue
		}
		wired := make([]int, len(listed))
		for j := range listed {
			wired[j] = m.gpu.Links[place[j]]
		}
		written := strings.Split(m.Links, ",")
		switch {
		case m.Links == "" && slices.Max(wired) > 0 && !c.node.Slurm.OmitLinks && !c.linksHarm():
			c.warn(codes.LinksMissing, m.Position, c.rightLine(m.Record),
				"without Links, Slurm may give jobs GPUs that are not wired together")
			return
		case len(written) != len(wired) || m.Links == "":
		case slices.Contains(written, "-1") && written[i] != "-1":
			c.fail(noEffect, codes.Links, m.Position, c.rightLine(m.Record),
				"the -1 in Links is not at the GPU's own place, %d, so Slurm misplaces jobs", i)
		case m.Links != formatLinks(wired) && !slices.Contains(wired, gres.SiblingLinks) && !c.node.Slurm.OmitLinks:
			c.warn(codes.LinksDiffer, m.Position, c.rightLine(m.Record), "Links differs from the wiring, which is %s", formatLinks(wired))
		}
	}
}

func (c *checker) linksHarm() bool {
	return c.node.SlurmRelease.SortsLinksBackwards() && c.node.LinksMislead()
}

// checkBackwards warns of link counts that this release will apply backwards, and reports whether it did.
// It goes by the written counts, which are all that Slurm knows.
func (c *checker) checkBackwards(listed []match) bool {
	written := gres.Node{GPUs: make([]gres.GPU, len(listed))}
	var first gres.Position
	for i, m := range listed {
		for value := range strings.FieldsFuncSeq(m.Links, func(r rune) bool { return r == ',' }) {
			count, _ := strconv.Atoi(value) // checkLinksSyntax reports what is not a number.
			written.GPUs[i].Links = append(written.GPUs[i].Links, count)
			first = cmp.Or(first, m.Position)
		}
	}
	if !c.node.SlurmRelease.SortsLinksBackwards() || !written.LinksMislead() {
		return false
	}
	c.warn(codes.LinksBackwards, first, "remove Links from your own lines; for the fragment, set links = auto and restart slurmd",
		"Slurm %s applies Links backwards, so all requests but --gpus get the least linked GPUs", c.release)
	return true
}
