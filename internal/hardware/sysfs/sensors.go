package sysfs

// Sensors is a glimpse of a whole GPU. Nil is not available.
type Sensors struct {
	Celsius *float64 `json:"celsius,omitempty"`
	Watts   *float64 `json:"watts,omitempty"`
	// MemoryInUse is in bytes, and Busy from 0 to 1.
	MemoryInUse *float64 `json:"memory_in_use,omitempty"`
	Busy        *float64 `json:"busy,omitempty"`
}

// readSensor returns the first of some files that can be read, divided by a unit.
func readSensor(fsys FS, unit float64, paths ...string) *float64 {
	for _, path := range paths {
		if n, err := readInt(fsys, path); err == nil {
			value := float64(n) / unit
			return &value
		}
	}
	return nil
}

// ReadSensors reads an AMD GPU's sensors, which wakes it.
func ReadSensors(fsys FS, address string) Sensors {
	s := Sensors{
		MemoryInUse: readSensor(fsys, 1, pciPath(address, "mem_info_vram_used")),
		Busy:        readSensor(fsys, 100, pciPath(address, "gpu_busy_percent")),
	}
	if dir := hwmon(fsys, address); dir != "" {
		s.Celsius = readSensor(fsys, 1e3, dir+"/temp2_input", dir+"/temp1_input") // junction, else edge
		s.Watts = readSensor(fsys, 1e6, dir+"/power1_average", dir+"/power1_input")
	}
	return s
}

// ReadMemoryBusy returns a glimpse of the use of an AMD GPU's memory interface, from 0 to 1.
func ReadMemoryBusy(fsys FS, address string) *float64 {
	return readSensor(fsys, 100, pciPath(address, "mem_busy_percent"))
}

// ReadPowerLimit returns the watts that an AMD GPU may draw.
func ReadPowerLimit(fsys FS, address string) *float64 {
	dir := hwmon(fsys, address)
	if dir == "" {
		return nil
	}
	return readSensor(fsys, 1e6, dir+"/power1_cap")
}
