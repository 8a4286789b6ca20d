package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// CheckTRES warns where AccountingStorageTRES or a partition's TRESBillingWeights names a GPU type that is not among types.
func (c *Config) CheckTRES(types []string) []gres.Finding {
	var findings []gres.Finding
	judge := func(key string, s setting, loss string) {
		for item := range strings.SplitSeq(s.value, ",") {
			name, _, _ := strings.Cut(strings.Trim(item, spaces), "=")
			kind, gpuType, _ := strings.Cut(name, ":")
			known := slices.ContainsFunc(types, func(t string) bool { return strings.EqualFold(t, gpuType) })
			if !strings.EqualFold(kind, "gres/gpu") || gpuType == "" || known {
				continue
			}
			findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.TRESType, Position: s.pos,
				Message: wording.Printable(fmt.Sprintf("%s names %.60s, but no node has that type, so nothing is %s under it",
					key, name, loss)),
				Remedy: wording.Printable("remove it, or name a type that nodes have: " + cmp.Or(wording.List(types), "none"))})
		}
	}
	judge("AccountingStorageTRES", c.settings["accountingstoragetres"], "recorded")
	for _, weights := range c.billing {
		judge("TRESBillingWeights", weights, "billed")
	}
	return findings
}
