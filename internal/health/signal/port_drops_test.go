package signal

import (
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

func TestAPortThatDropsOften(t *testing.T) {
	p := passWith(detect.Vitals{})
	p.Time = time.Now()
	for _, step := range []struct {
		counter, days int
		boot, want    string
	}{
		{30, 0, "a", ""}, // from before the first look
		{34, 1, "a", ""},
		{2, 1, "b", ""}, // the reboot's own
		{3, 1, "b", "dropped 5 times"},
		{43, 6, "b", "dropped 45 times"},
		{1, 0, "b", "dropped 46 times"}, // after perfquery -R
		{2, 8, "b", ""},
	} {
		p.Findings, p.Boot, p.Time = nil, step.boot, p.Time.AddDate(0, 0, step.days)
		(&portDrops{counters: []dropCounter{{gres.Port{NIC: "mlx5_0", PCI: address, Number: 1}, step.counter}}}).Judge(p)
		if (len(p.Findings) > 0) != (step.want != "") || step.want != "" && !strings.Contains(p.Findings[0].Message, step.want) {
			t.Errorf("%+v: %v", step, p.Findings)
		}
	}
}
