package bind

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// variables collects the changes to an environment.
type variables struct {
	env     jobenv.Env
	changes map[string]string
}

func newVariables(env jobenv.Env) variables { return variables{env, map[string]string{}} }

// offer sets a variable, unless the user has set it or one that it would overrule.
func (v variables) offer(name, value string, rivals ...string) {
	if name != "" && value != "" && !v.env.Has(name) && !slices.ContainsFunc(rivals, v.env.Has) {
		v.changes[name] = value
	}
}

// chooseCards leaves plain Ethernet alone, where the right port depends on addresses and routes. NCCL and RCCL choose for themselves.
func (s *share) chooseCards(b Binder, v variables, cards []layout.Card) {
	var ports, slingshot []string
	for _, card := range cards {
		switch card.Kind {
		case layout.InfiniBand, layout.RoCE:
			ports = append(ports, fmt.Sprintf("%s:%d", card.Name, card.Port))
		case layout.Slingshot:
			slingshot = append(slingshot, card.Name)
		}
	}
	if s.whyNotUCX(b, cards) == "" {
		v.offer("UCX_NET_DEVICES", strings.Join(ports, ","))
	}
	v.offer("FI_CXI_DEVICE_NAME", strings.Join(slingshot, ","), "MPICH_OFI_NIC_POLICY", "MPICH_OFI_NIC_MAPPING")
}

// whyNotUCX says why UCX might fail if it were confined to a rank's RDMA cards, or returns "".
func (s *share) whyNotUCX(b Binder, cards []layout.Card) string {
	if len(cards) == 0 {
		return ""
	}
	// A site that names its RoCE cards vouches for the routes between them.
	routed := cards[0].Kind == layout.RoCE && b.Inspector.Options.Cards != nil
	switch {
	case cards[0].Kind == layout.Slingshot || cards[0].Kind == layout.Ethernet:
		return ""
	case cards[0].Kind == layout.EFA || cards[0].Kind == layout.IWARP:
		return "not every release of it can use " + cards[0].Kind + " cards"
	case !s.view.Layout.OnOneSubnet() && !routed:
		return "the cards are on different subnets"
	case slices.ContainsFunc(cards, func(c layout.Card) bool { return c.Denied }):
		return "the card's file in /dev/infiniband does not open"
	case !allowsVerbs(b.Get("UCX_TLS")):
		return "UCX_TLS leaves it no transport for RDMA cards"
	}
	return ""
}

// allowsVerbs reports whether a value of UCX_TLS is sure to leave the transports of InfiniBand and RoCE cards.
func allowsVerbs(transports string) bool {
	list, negated := strings.CutPrefix(strings.ToLower(transports), "^")
	named := slices.ContainsFunc(strings.Split(list, ","), func(item string) bool {
		family, _, _ := strings.Cut(strings.TrimPrefix(item, `\`), "_")
		return slices.Contains([]string{"all", "ib", "rc", "ud", "dc"}, family)
	})
	return transports == "" || named != negated
}

// chooseThreads sets OpenMP's variables.
func chooseThreads(task jobenv.Task, v variables, own place, pin bool) {
	const count = "OMP_NUM_THREADS"
	switch {
	case task.ThreadsAreTorchruns(own.Among):
		v.changes[count] = strconv.Itoa(len(own.Cores))
	case pin || own.Among.Count > 1: // A lone rank may be a launcher, whose workers would each start that many threads.
		v.offer(count, strconv.Itoa(len(own.Cores)))
	}
	// With places, loading OpenMP pins the main thread to one core. Child processes inherit that, so it is only done on request.
	if !pin {
		return
	}
	places := make([]string, len(own.Cores))
	for i, core := range own.Cores {
		places[i] = "{" + jobenv.Join(core.CPUs) + "}"
	}
	rivals := []string{"GOMP_CPU_AFFINITY", "KMP_AFFINITY"}
	v.offer("OMP_PLACES", strings.Join(places, ","), rivals...)
	v.offer("OMP_PROC_BIND", "spread", rivals...)
}
