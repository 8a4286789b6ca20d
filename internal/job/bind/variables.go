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

// setDefault sets a variable, unless the user has set it or one of the conflicting variables.
func (v variables) setDefault(name, value string, conflicting ...string) {
	if name != "" && value != "" && !v.env.Has(name) && !slices.ContainsFunc(conflicting, v.env.Has) {
		v.changes[name] = value
	}
}

// chooseCards points UCX at the rank's cards, and libfabric on request. It sets nothing for plain Ethernet, where the right port
// depends on addresses and routes, or for NCCL and RCCL, which choose their own cards.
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
		v.setDefault("UCX_NET_DEVICES", strings.Join(ports, ","))
	}
	// The variable hides the other cards from all that uses libfabric, and so from NCCL's and RCCL's plugin, which need every card.
	if b.CardsNamed {
		v.setDefault("FI_CXI_DEVICE_NAME", strings.Join(slingshot, ","), "MPICH_OFI_NIC_POLICY", "MPICH_OFI_NIC_MAPPING")
	}
}

// whyNotUCX says why UCX might fail if it were confined to a rank's RDMA cards, or returns "".
func (s *share) whyNotUCX(b Binder, cards []layout.Card) string {
	if len(cards) == 0 {
		return ""
	}
	// If the site lists its RoCE cards in network_cards, assume that their subnets are routed.
	routed := cards[0].Kind == layout.RoCE && b.Inspector.Options.Cards != nil
	switch {
	case cards[0].Kind == layout.Slingshot || cards[0].Kind == layout.Ethernet:
		return ""
	case cards[0].Kind == layout.EFA || cards[0].Kind == layout.IWARP:
		return "not every release of UCX can use " + cards[0].Kind + " cards"
	case !s.view.Layout.OnOneSubnet() && !routed:
		return "the cards are on different subnets"
	case slices.ContainsFunc(cards, func(c layout.Card) bool { return c.Denied }):
		return "the card's file in /dev/infiniband cannot be opened"
	case !allowsVerbs(b.Get("UCX_TLS")):
		return "UCX_TLS allows no transport for RDMA cards"
	}
	return ""
}

// allowsVerbs reports whether a value of UCX_TLS is sure to allow the transports of InfiniBand and RoCE cards.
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
	case task.ThreadsAreTorchruns(own.LocalRank):
		v.changes[count] = strconv.Itoa(len(own.Cores))
	case pin || own.LocalRank.Count > 1: // A lone rank may be a launcher, whose workers would each start that many threads.
		v.setDefault(count, strconv.Itoa(len(own.Cores)))
	}
	// With OMP_PLACES set, loading OpenMP pins the main thread to one core. Child processes inherit that, so it is only done on request.
	if !pin {
		return
	}
	places := make([]string, len(own.Cores))
	for i, core := range own.Cores {
		places[i] = "{" + jobenv.Join(core.CPUs) + "}"
	}
	conflicting := []string{"GOMP_CPU_AFFINITY", "KMP_AFFINITY"}
	v.setDefault("OMP_PLACES", strings.Join(places, ","), conflicting...)
	v.setDefault("OMP_PROC_BIND", "spread", conflicting...)
}
