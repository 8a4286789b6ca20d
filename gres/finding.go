package gres

import (
	"fmt"
	"slices"
)

// Severity says how serious a finding is.
type Severity string

// The severities, least serious first.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error"
)

// Position is a place in a configuration file. Line is 0 for the file as a whole.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Finding is one thing that an admin should know. Code is stable; the wording is not.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Device   string   `json:"device,omitempty"` // a PCI address
	Position
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	// Effect is set only where Slurm is certain to react that way.
	Effect Effect `json:"effect,omitempty"`
}

// Effect is what Slurm does about a mistake in its files.
type Effect string

// The effects.
const (
	SlurmdDies     Effect = "slurmd-dies"
	ControllerDies Effect = "controller-dies"
	NodeInvalid    Effect = "node-invalid"
)

// String is the whole finding on one line.
func (f Finding) String() string {
	s := fmt.Sprintf("%s: %s [%s]", f.Severity, f.Summary(), f.Code)
	if f.Remedy != "" {
		s += "; fix: " + f.Remedy
	}
	return s
}

// Summary is the finding without its remedy.
func (f Finding) Summary() string {
	s := f.Message
	if f.Device != "" {
		s = f.Device + ": " + s
	}
	if f.File != "" {
		s = fmt.Sprintf("%s: %s", f.Position, s)
	}
	return s
}

// HasError reports whether any finding is an error.
func HasError(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}

// Report adds a finding, unless the node already has an identical one, for example from another partition of the same GPU.
func (n *Node) Report(f Finding) {
	if !slices.Contains(n.Findings, f) {
		n.Findings = append(n.Findings, f)
	}
}
