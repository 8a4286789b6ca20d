package detect

import (
	"context"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/sysfs"
)

// Vitals are the changing values of one physical GPU.
type Vitals struct {
	PCI string
	sysfs.RAS
	sysfs.Sensors
	// Lanes and MaxLanes are 0 if unknown.
	Lanes, MaxLanes int
}

// ReadVitals reads the vitals of the GPUs that a detection has selected.
func ReadVitals(ctx context.Context, m Machine, result Result) ([]Vitals, error) {
	return Read(ctx, m, func(fsys sysfs.FS) []Vitals {
		var all []Vitals
		for _, address := range gres.Addresses(result.Node.GPUs) {
			vendor := gres.At(result.Node.GPUs, address)[0].Vendor
			v := surveyors[vendor].vitals(fsys, address, result)
			v.PCI = address
			if lanes, possible, err := sysfs.LinkWidth(fsys, address); err == nil {
				v.Lanes, v.MaxLanes = lanes, possible
			}
			all = append(all, v)
		}
		return all
	})
}
