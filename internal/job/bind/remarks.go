package bind

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

func warning(code, message, remedy string) gres.Finding {
	return gres.Finding{Severity: gres.Warning, Code: code, Message: message, Remedy: remedy}
}

const nearRemedy = "ask for whole nodes, or for more cores, or add --gres-flags=enforce-binding"

// remarks says where a plan falls short.
func (s *share) remarks(p plan.Plan, b Binder) []gres.Finding {
	var far, used []int
	for i, r := range p.Ranks {
		if r.Far {
			far = append(far, i)
		}
		used = append(used, r.CPUs()...)
	}
	findings := s.generalRemarks(p, b)
	for i, r := range p.Ranks {
		findings = append(findings, s.cardRemarks(i, r)...)
	}
	if far != nil {
		findings = append(findings, warning(codes.CoresFar, "no allowed core is free near the GPU of rank "+ranges.Format(far)+", so the nearest others are taken", nearRemedy))
	}
	slices.Sort(used)
	l := s.view.Layout
	idle := slices.DeleteFunc(l.Holding(s.cpus), func(c layout.Core) bool {
		return slices.ContainsFunc(l.Holding(used), func(other layout.Core) bool { return other.NUMA == c.NUMA })
	})
	if len(idle) > 0 {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.CoresUnused,
			Message: "NUMA nodes without one of these GPUs have " + wording.Count(len(idle), "core") + ", which no rank gets", Remedy: "add --all-cores to use them too"})
	}
	return findings
}

// generalRemarks concern no rank in particular.
func (s *share) generalRemarks(p plan.Plan, b Binder) []gres.Finding {
	var findings []gres.Finding
	if p.Crowded {
		findings = append(findings, warning(codes.CoresShared, "there are more ranks than cores, so some share one", "ask for more cores, or start fewer ranks"))
	}
	if p.Unreserved {
		findings = append(findings, warning(codes.CoresShared, "--reserve-cores would leave no core, so none is reserved", "ask for more cores"))
	}
	isUp := func(port gres.Port) bool { return port.Up && port.Kind != layout.Ethernet }
	n, named := s.view.Node, b.Inspector.Options.Cards
	switch {
	case len(s.view.Layout.Cards) > 0 || named != nil && len(named) == 0:
	case named != nil:
		findings = append(findings, warning(codes.NoCard, "none of network_cards is up on this node, so no network card is chosen", tellAdmins))
	case slices.ContainsFunc(n.NICs, func(nic gres.NIC) bool { return nic.RDMA && !nic.Internal }) && !slices.ContainsFunc(n.Ports, isUp):
		findings = append(findings, warning(codes.NoCard, "no RDMA port is up, so no network card is chosen", tellAdmins))
	}
	if why := s.whyNotUCX(b, p.Ranks[0].Cards); why != "" {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.NoCard, Message: "exec leaves UCX to choose its card, because " + why})
	}
	return findings
}

const tellAdmins = "tell the cluster's admins"

// cardRemarks warns a rank whose own network card is down.
func (s *share) cardRemarks(index int, r plan.Rank) []gres.Finding {
	for _, g := range r.GPUs {
		dealt := s.view.Layout.Cards[g.PCI]
		if dealt.Down == "" {
			continue
		}
		outcome := "none is chosen for it"
		if len(dealt.Cards) > 0 {
			outcome = "it shares " + dealt.Cards[0].Name
		}
		return []gres.Finding{warning(codes.NoCard, fmt.Sprintf("rank %d: its network card %s is down, so %s", index, dealt.Down, outcome),
			tellAdmins+"; if that card is not for jobs, they can set network_cards")}
	}
	return nil
}

// ownRemarks leaves the general ones to rank 0, so that a job says each of them once for each node.
func (s *share) ownRemarks(b Binder, p plan.Plan, o place) []gres.Finding {
	var findings []gres.Finding
	if o.Among.Index == 0 {
		findings = s.generalRemarks(p, b)
	}
	if o.Far {
		remedy := nearRemedy
		if s.isDividedBySlurm(b.Env, o.Among) {
			remedy = "add --gpu-bind=none, so that gresgen can pair the ranks with GPUs"
		}
		findings = append(findings, warning(codes.CoresFar,
			fmt.Sprintf("rank %d: no allowed core is free near GPU %s, so it takes the nearest others, on NUMA node %d", o.Among.Index, ranges.Format(o.Indexes()), o.NUMA), remedy))
	}
	return append(findings, s.cardRemarks(o.Among.Index, o.Rank)...)
}
