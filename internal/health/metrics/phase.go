package metrics

import "github.com/gresgen/gresgen/internal/health/phase"

func (s sink) phase(status phase.Status) {
	if status.Phase == "" {
		return
	}
	for _, p := range phase.All {
		s.send("node_phase", "Whether the node is in this phase of its way out of service and back.", oneIf(p == status.Phase),
			"phase", string(p))
	}
	s.send("node_needs_person", "Whether the node waits for something that gresgen will not do.", oneIf(status.NeedsPerson))
	if status.Phase != phase.InService && !status.Since.IsZero() {
		s.send("node_phase_start_timestamp_seconds", "Since when a node that is out has been in its phase, why, and what comes next.",
			float64(status.Since.Unix()), "phase", string(status.Phase), "why", status.Why, "next", status.Next)
	}
}
