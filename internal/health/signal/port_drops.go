package signal

import (
	"context"
	"fmt"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// portDrops warns of a network port that drops again and again, and so is up whenever a pass looks.
type portDrops struct {
	onlyWarns
	counters []dropCounter
}

type dropCounter struct {
	port  gres.Port
	count int
}

// Drops is one port's drops since `accept`, across boots.
type Drops struct {
	// Counter is the last reading of the port's own counter, and Boot the boot in which it was made.
	Counter int    `json:"counter"`
	Boot    string `json:"boot"`

	Count  int       `json:"count,omitempty"`
	First  time.Time `json:"first,omitzero"`
	Latest time.Time `json:"latest,omitzero"`
}

const (
	manyDrops = 5
	// After calmTime without a drop the count starts again, so that a year of a switch's restarts does not add up.
	calmTime = 7 * 24 * time.Hour
	// dropsOfABoot is how often a reboot itself may take the link down.
	dropsOfABoot = 2
)

func (d *portDrops) Read(ctx context.Context, p *Pass) {
	d.counters, _ = detect.Read(ctx, p.Machine, func(fsys sysfs.FS) (counters []dropCounter) { // Without a reading, the count waits.
		for _, card := range p.Vitals.Cards {
			for _, port := range card.Ports {
				if count, known := sysfs.ReadLinkDowned(fsys, port); known {
					counters = append(counters, dropCounter{port, count})
				}
			}
		}
		return counters
	})
}

func (d *portDrops) Judge(p *Pass) {
	for _, c := range d.counters {
		key := fmt.Sprint(c.port.PCI, "/", c.port.Number)
		drops, known := p.Known.PortDrops[key]
		if !known {
			drops.Counter = c.count
		}
		drops = drops.after(c.count, p.Boot, p.Time)
		p.Known.PortDrops[key] = drops
		if drops.Count >= manyDrops {
			p.add(finding(gres.Warning, codes.PortFlapping, c.port.PCI, "check the cable and the switch, and then run `gresgen accept`",
				"%s port %d has dropped %d times since %s", c.port.NIC, c.port.Number, drops.Count, drops.First.Format(time.DateOnly)))
		}
	}
}

// after adds a reading of the counter.
func (d Drops) after(counter int, boot string, now time.Time) Drops {
	added := counter - d.Counter
	if added < 0 { // A reboot, or a tool such as perfquery, has cleared the counter.
		added = counter
	}
	if boot != d.Boot {
		added -= dropsOfABoot
	}
	if now.Sub(d.Latest) > calmTime {
		d = Drops{}
	}
	d.Counter, d.Boot = counter, boot
	if added > 0 {
		d.Count, d.Latest = d.Count+added, now.UTC().Truncate(time.Second)
		if d.First.IsZero() {
			d.First = d.Latest
		}
	}
	return d
}
