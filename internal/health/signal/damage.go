package signal

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// Damage is a logged fault that no reboot cures, such as a failed row remap. The log of the next boot may be clean.
type Damage struct {
	kmsg.Event
	// ID is the GPU's unique id, if it has one.
	ID   string `json:"id,omitempty"`
	Line string `json:"line"`
}

func (p *Pass) addDamage(e kmsg.Event, line string, f gres.Finding) {
	p.addNotForReboot(f)
	p.damage = append(p.damage, Fault{Code: f.Code, Device: f.Device})
	if !slices.ContainsFunc(p.Known.Damage, func(d Damage) bool { return d.Event == e }) {
		p.Known.Damage = append(p.Known.Damage, Damage{e, p.UniqueID(e.Device), line})
	}
}

// judgeDamage adds the damage that only an earlier boot has logged.
func (p *Pass) judgeDamage() {
	p.Known.Damage = slices.DeleteFunc(p.Known.Damage, func(d Damage) bool {
		now := uniqueID(gres.At(p.Node.All(), d.Device))
		return d.ID != "" && now != "" && now != d.ID
	})
	for _, d := range p.Known.Damage {
		f, found := p.judgeEvent(kmsg.Tally{Event: d.Event})
		if found && f.Severity == gres.Error && !slices.Contains(p.Findings, f) {
			f.Message = "the kernel logged in an earlier boot: " + d.Meaning()
			p.addDamage(d.Event, d.Line, f)
			p.Incidents = append(p.Incidents, Incident{Finding: f, Line: d.Line, IsOld: true})
		}
	}
}
