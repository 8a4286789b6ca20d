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

// remarks returns the findings about a whole plan.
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
		message := "the job has no free core near the GPU of rank " + ranges.Format(far) + ", so more distant cores are used"
		findings = append(findings, warning(codes.CoresFar, message, nearRemedy))
	}
	slices.Sort(used)
	l := s.view.Layout
	idle := slices.DeleteFunc(l.Holding(s.cpus), func(c layout.Core) bool {
		return slices.ContainsFunc(l.Holding(used), func(other layout.Core) bool { return other.NUMA == c.NUMA })
	})
	if len(idle) > 0 {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.CoresUnused,
			Message: "no rank gets the " + wording.Count(len(idle), "core") + " on NUMA nodes that have none of these GPUs",
			Remedy:  "add --all-cores to use them too"})
	}
	return findings
}

// generalRemarks concern no rank in particular.
func (s *share) generalRemarks(p plan.Plan, b Binder) []gres.Finding {
	var findings []gres.Finding
	if p.Crowded {
		findings = append(findings, warning(codes.CoresShared,
			"there are more ranks than cores, so some share one", "ask for more cores, or start fewer ranks"))
	}
	if p.Unreserved {
		findings = append(findings, warning(codes.CoresShared,
			"--reserve-cores would leave no core, so none is reserved", "ask for more cores"))
	}
	isUp := func(port gres.Port) bool { return port.Up && port.Kind != layout.Ethernet }
	isRDMA := func(nic gres.NIC) bool { return nic.RDMA && !nic.Internal }
	n, named := s.view.Node, b.Inspector.Options.Cards
	switch {
	case len(s.view.Layout.Cards) > 0 || named != nil && len(named) == 0:
	case named != nil:
		findings = append(findings, warning(codes.NoCard,
			"none of network_cards is up on this node, so no network card is chosen", tellAdmins))
	case slices.ContainsFunc(n.NICs, isRDMA) && !slices.ContainsFunc(n.Ports, isUp):
		findings = append(findings, warning(codes.NoCard, "no RDMA port is up, so no network card is chosen", tellAdmins))
	}
	if why := s.whyNotUCX(b, p.Ranks[0].Cards); why != "" {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.NoCard,
			Message: "exec lets UCX choose the network card, because " + why})
	}
	if cards := p.Ranks[0].Cards; len(cards) > 0 && cards[0].Kind == layout.Slingshot && !b.CardsNamed {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.NoCard,
			Message: "exec lets libfabric choose the network card, because NCCL and RCCL need to see all of them",
			Remedy:  "for a program that uses neither, name the cards with --network-cards"})
	}
	return findings
}

const tellAdmins = "tell the cluster's admins"

// cardRemarks warns a rank whose own network card is down.
func (s *share) cardRemarks(index int, r plan.Rank) []gres.Finding {
	for _, g := range r.GPUs {
		assigned := s.view.Layout.Cards[g.PCI]
		if assigned.Down == "" {
			continue
		}
		outcome := "no card is chosen for it"
		if len(assigned.Cards) > 0 {
			outcome = "it shares " + assigned.Cards[0].Name
		}
		message := fmt.Sprintf("rank %d: its network card %s is down, so %s", index, assigned.Down, outcome)
		return []gres.Finding{warning(codes.NoCard, message, tellAdmins+"; if that card is not for jobs, they can set network_cards")}
	}
	return nil
}

// ownRemarks returns the findings for one rank. Only rank 0 gets the general ones, so that each is printed once per node.
func (s *share) ownRemarks(b Binder, p plan.Plan, o place) []gres.Finding {
	var findings []gres.Finding
	if o.LocalRank.Index == 0 {
		findings = s.generalRemarks(p, b)
	}
	if o.Far {
		remedy := nearRemedy
		if s.isDividedBySlurm(b.Env, o.LocalRank) {
			remedy = "add --gpu-bind=none, so that gresgen can pair the ranks with GPUs"
		}
		message := fmt.Sprintf("rank %d: the job has no free core near GPU %s, so the rank runs on NUMA node %d instead",
			o.LocalRank.Index, ranges.Format(o.Indexes()), o.NUMA)
		findings = append(findings, warning(codes.CoresFar, message, remedy))
	}
	return append(findings, s.cardRemarks(o.LocalRank.Index, o.Rank)...)
}
