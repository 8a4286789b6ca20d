package sysfs

import (
	"cmp"
	"strconv"
	"strings"
)

// ErrorCounts are totals since the driver loaded.
type ErrorCounts struct{ Uncorrectable, Correctable, Deferred int }

// BadPages counts memory pages by their state.
type BadPages struct{ Retired, Pending, Failed int }

// RAS is an AMD GPU's record of errors. What is unreadable, as during a reset, is left out rather than zero.
type RAS struct {
	Blocks map[string]ErrorCounts
	// LacksBlock is set if a block is listed, but its counters could not be read.
	LacksBlock bool
	Pages      BadPages
	// HasPages is set if the list of bad pages was read.
	HasPages bool
}

// ReadRAS reads the errors of a GPU, which must be awake. It returns nothing for one that has no RAS.
func ReadRAS(fsys FS, address string) RAS {
	names, _ := List(fsys, pciPath(address, "ras")) // What is not listed is left out.
	ras := RAS{Blocks: map[string]ErrorCounts{}}
	for _, name := range names {
		block := strings.TrimPrefix(strings.TrimSuffix(name, "_err_count"), "aca_")
		isPages := name == "gpu_vram_bad_pages"
		if block == name && !isPages {
			continue
		}
		content, err := fsys.Read(File, pciPath(address, "ras/"+name))
		if isPages {
			ras.Pages = BadPages{countSuffix(content, ": R"), countSuffix(content, ": P"), countSuffix(content, ": F")}
			ras.HasPages = err == nil && !strings.Contains(content, "inaccessible")
		} else if counts, ok := parseErrorCounts(content); ok { // not "Query currently inaccessible"
			ras.Blocks[tidy(block)] = counts
		} else {
			ras.LacksBlock = true
		}
	}
	return ras
}

func countSuffix(content, suffix string) int {
	count := 0
	for line := range strings.Lines(content) {
		if strings.HasSuffix(strings.TrimSpace(line), suffix) {
			count++
		}
	}
	return count
}

func parseErrorCounts(content string) (ErrorCounts, bool) {
	ue, err1 := strconv.ParseUint(field(content, "ue"), 10, 48)
	ce, err2 := strconv.ParseUint(field(content, "ce"), 10, 48)
	de, err3 := strconv.ParseUint(cmp.Or(field(content, "de"), "0"), 10, 48)
	return ErrorCounts{int(ue), int(ce), int(de)}, cmp.Or(err1, err2, err3) == nil
}
