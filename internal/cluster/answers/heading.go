package answers

import "bytes"

// heading follows the three lines that `clush -b` and dshbak put above the output of some hosts:
//
//	---------------
//	g[1-2] (2)
//	---------------
type heading struct {
	// hosts is the host list of the last heading, or "".
	hosts string
	// seen counts the lines of the current heading so far.
	seen int
}

var headingHosts = lazyPattern(`^([\w.,@\[\]-]+)(?: \(\d+\))?$`)

// take reports whether a line is part of a heading.
func (h *heading) take(line []byte) bool {
	const clushDashes, dshbakDashes = 15, 16
	if (len(line) == clushDashes || len(line) == dshbakDashes) && len(bytes.Trim(line, "-")) == 0 {
		h.seen = (h.seen + 1) % 3
		return true
	}
	if h.seen == 1 {
		if match := headingHosts().FindSubmatch(line); match != nil {
			h.hosts, h.seen = string(match[1]), 2
			if bytes.HasPrefix(line, []byte(pdshLabel)) { // dshbak takes pdsh's own messages for a host's.
				h.hosts = ""
			}
			return true
		}
	}
	h.seen = 0
	return false
}
