package jobs

// Sums is what the ledger has of a running job on one GPU, for the metrics. All but Joules are in seconds. Nil is unknown.
type Sums struct {
	// Files names the GPU.
	Files []string

	Measured, Busy, Bandwidth, Tensor, PowerLimited, HeatLimited, Spinning, Joules *float64
	// IdleFor and SpinningFor are how long it has been so.
	IdleFor, SpinningFor float64
}
