package vendors

import "testing"

// A new row that repeats another's name, PCI id or driver would never be found.
func TestEachRowIsFound(t *testing.T) {
	for _, v := range All {
		if Named(v.Name).PCIID != v.PCIID || WithPCIID(v.PCIID).Name != v.Name {
			t.Errorf("%s is not found by its name or PCI id", v.Name)
		}
		for _, driver := range v.Drivers {
			if got := WithDriver(driver).Name; got != v.Name {
				t.Errorf("%s leads to %q, want %s", driver, got, v.Name)
			}
		}
	}
	if got := WithDriver("nouveau").Name; got != "" {
		t.Errorf("a driver that cannot compute leads to %s", got)
	}
}

func TestTiles(t *testing.T) {
	for _, c := range []struct {
		vendor Vendor
		id     string
		want   int
	}{{Intel, "0bd5", 2}, {Intel, "0bda", 1}, {Intel, "ffff", 1}, {AMD, "74a1", 1}} { // AMD's dies are partitions, not tiles.
		if got := c.vendor.Tiles(c.id); got != c.want {
			t.Errorf("%s %s: got %d, want %d", c.vendor.Name, c.id, got, c.want)
		}
	}
}
