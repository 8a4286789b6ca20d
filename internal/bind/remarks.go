package bind

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/job"
	"github.com/gresgen/gresgen/internal/plan"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

func warning(code, message, remedy string) gres.Finding {
	return gres.Finding{Severity: gres.Warning, Code: code, Message: message, Remedy: remedy}
}

const nearRemedy = "ask for whole nodes, or for more cores, or add --gres-flags=enforce-binding"

// remarks says where a plan falls short.
func (s *share) remarks(p plan.Plan) []gres.Finding {
	var far, used []int
	for i, r := range p.Ranks {
		if r.Far {
			far = append(far, i)
		}
		used = append(used, r.CPUs()...)
	}
	findings := s.generalRemarks(p)
	if far != nil {
		findings = append(findings, warning(codes.CoresFar, "no allowed core is free near the GPU of rank "+ranges.Format(far)+", so the nearest others are taken", nearRemedy))
	}
	slices.Sort(used)
	layout := s.view.Layout
	idle := slices.DeleteFunc(layout.Holding(s.cpus), func(c plan.Core) bool {
		return slices.ContainsFunc(layout.Holding(used), func(other plan.Core) bool { return other.NUMA == c.NUMA })
	})
	if len(idle) > 0 {
		findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.CoresUnused,
			Message: "NUMA nodes without one of these GPUs have " + wording.Count(len(idle), "core") + ", which no rank gets", Remedy: "add --all-cores to use them too"})
	}
	return findings
}

// generalRemarks concern no rank in particular.
func (s *share) generalRemarks(p plan.Plan) []gres.Finding {
	var findings []gres.Finding
	if p.Crowded {
		findings = append(findings, warning(codes.CoresShared, "there are more ranks than cores, so some share one", "ask for more cores, or start fewer ranks"))
	}
	if p.Unreserved {
		findings = append(findings, warning(codes.CoresShared, "--reserve-cores would leave no core, so none is reserved", "ask for more cores"))
	}
	if len(p.Ranks[0].Cards) == 0 && slices.ContainsFunc(s.view.Node.NICs, func(nic gres.NIC) bool { return nic.RDMA }) {
		findings = append(findings, warning(codes.NoCard, "no RDMA port is up, so no network card is chosen", "tell the cluster's admins"))
	}
	return findings
}

// ownRemarks leaves the general ones to rank 0, so that a job says each of them once for each node.
func (s *share) ownRemarks(env job.Env, p plan.Plan, o Own) []gres.Finding {
	var findings []gres.Finding
	if o.Among.Index == 0 {
		findings = s.generalRemarks(p)
	}
	if o.Far {
		remedy := nearRemedy
		if s.isDividedBySlurm(env, o.Among) {
			remedy = "add --gpu-bind=none, so that gresgen can pair the ranks with GPUs"
		}
		findings = append(findings, warning(codes.CoresFar,
			fmt.Sprintf("rank %d: no allowed core is free near GPU %s, so it takes the nearest others, on NUMA node %d", o.Among.Index, ranges.Format(o.Indexes()), o.NUMA), remedy))
	}
	// Slurm may count cores as CPUs, which errs on the quiet side.
	if asked, got := env.Number("SLURM_CPUS_PER_TASK"), len(o.CPUs()); o.Among.Launcher == job.Srun && 2*got < asked {
		findings = append(findings, warning(codes.CoresUnused,
			fmt.Sprintf("rank %d gets %s near its GPU, of the %d that it asked for", o.Among.Index, wording.Count(got, "CPU"), asked), "add --all-cores to use the far ones too"))
	}
	return findings
}
