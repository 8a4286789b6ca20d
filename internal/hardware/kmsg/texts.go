package kmsg

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// text is what some drivers log after the prefix that names the device.
type text struct {
	drivers, name string
	verdict       Verdict
	pattern       string
	meaning       string
}

const amd, intel, anyDriver = "amdgpu", "i915 xe", "amdgpu i915 xe nvidia"

var texts = []text{
	{amd, "fatal-interrupt", Fatal, `[Uu]ncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\) detected`,
		"an uncorrectable hardware error"},
	// Newer kernels log only the end of a reset that has failed.
	{amd, "reset-failed", Fatal, `GPU reset\(\d+\) failed|GPU Recovery Failed|GPU reset end with ret = -?[1-9]`,
		"a reset of the GPU failed"},
	{amd, "init-failed", Fatal, `Fatal error during GPU init|amdgpu_device_ip_(?:late_)?init failed`, "the GPU failed to start"},
	{amd, "resume-failed", Fatal, `amdgpu_device_ip_resume failed`, "the GPU failed to wake up"},
	{amd, "off-bus", Fatal, `device lost from bus`, "the GPU has fallen off the bus"},
	{amd, BadPageLimit, Fatal, `Saved bad pages \d+ reaches threshold|RAS records: ?\d+ exceed threshold|This GPU is in BAD status`,
		"the GPU has reached its limit of bad pages"},
	{amd, "uncorrectable", Uncorrectable,
		`(?:socket: \d+, die: \d+,? )?([1-9]\d{0,8}) (new )?(?:uncorrectable|deferred) hardware errors detected in \w+ block`,
		"uncorrectable errors"},
	{amd, "bad-pages-near-limit", Suspect, `RAS records: ?\d+ exceeds 90% of threshold`, "the GPU is near its limit of bad pages"},
	{amd, "reset", Suspect, `GPU reset begin`, "the GPU was reset"},
	{amd, "poison", Suspect, `[Pp]oison is consumed by`, "a program read poisoned memory"},
	{amd, "ring-timeout", Suspect, `ring \S+ timeout`, "a command queue timed out"},
	{amd, "fence-timeout", Suspect, `qcm fence wait loop timeout expired`, "the compute queues timed out"},
	{amd, "scheduler-hung", Suspect, `MES(?:\(\d+\))? (?:failed to respon|might be in unrecoverable state)`,
		"the GPU's scheduler did not answer"},
	{amd, "smu-hung", Suspect, `SMU: (?:I'm not done with your previous command|No response|response:0xFFFFFFFF)|SMU is in hanged state`,
		"the GPU's power controller did not answer"},
	{amd, "overheated", Suspect, `ERROR: GPU (?:over temperature range|HW Critical Temperature Fault)`, "the GPU is too hot"},
	{amd, "page-fault", Harmless, `\[\w+\] (?:no-)?retry page fault|\[\w+\] page fault`, "a program's page fault"},

	{intel, "wedged", Fatal,
		`CRITICAL: Xe has declared device \S+ as wedged|Failed to reset chip|Failed to initialize GPU, declaring it wedged`,
		"the GPU no longer accepts work"},
	{intel, "probe-failed", Fatal, `Device initialization failed|probe with driver \w+ failed`, "the GPU failed to start"},
	{intel, "hang", Suspect, `GPU HANG|Timedout job`, "a program hung on the GPU"},
	{intel, "engine-reset", Suspect, `Engine reset|Resetting \w+ for|reset (?:started|failed)`, "a part of the GPU was reset"},
	{intel, "memory-fault", Harmless, `Engine memory (?i:cat) error|Fault response: Unsuccessful`, "a program's page fault"},

	{anyDriver, "needs-recovery", Fatal, `device wedged, needs recovery`, "the GPU no longer accepts work"},
	{anyDriver, "pcie-unrecovered", Fatal, `(?:AER: )?can't recover \(no error_detected callback\)`,
		"a PCIe error that the driver cannot recover from"},
}

func textNamed(name string) (text, bool) {
	if i := slices.IndexFunc(texts, func(t text) bool { return t.name == name }); i >= 0 {
		return texts[i], true
	}
	return text{}, false
}

type textSet struct {
	prefix *regexp.Regexp
	texts  []*regexp.Regexp
}

var textPatterns = sync.OnceValue(func() textSet {
	// Older kernels log some of amdgpu's lines without a device. Tags follow: "amdgpu: ", "[drm] *ERROR* ", "GT0: " or "{7}".
	const source = `(?:(amdgpu|nvidia|xe|i915) ` + devicePattern + `: |amdgpu: |\[drm:amdgpu\w* \[amdgpu\]\] )`
	const tags = `(?:amdgpu: |\[drm\] |\*ERROR\* |(?:Tile|GT)\d+: |GUC: |\{\d+\} ?)*`
	set := textSet{prefix: regexp.MustCompile(`^` + source + tags)}
	for _, t := range texts {
		set.texts = append(set.texts, regexp.MustCompile(`^(?:`+t.pattern+`)`))
	}
	return set
})

func classifyText(record string) (e Event, count errorCount, found bool) {
	prefix := textPatterns().prefix.FindStringSubmatch(record)
	if prefix == nil {
		return e, count, false
	}
	driver := amd
	if prefix[1] != "" {
		driver, e.Device = prefix[1], address(prefix[2], prefix[3])
	}
	for i, t := range texts {
		if !strings.Contains(t.drivers, driver) {
			continue
		}
		match := textPatterns().texts[i].FindStringSubmatch(record[len(prefix[0]):])
		if match == nil {
			continue
		}
		e.Name, e.Verdict = t.name, t.verdict
		if e.Device == "" && e.Verdict != Harmless { // It may be about a card that no job gets.
			e.Verdict = Suspect
		}
		if t.verdict == Uncorrectable {
			count.errors, _ = strconv.Atoi(match[1]) // The pattern admits only what fits.
			count.isNew = match[2] != ""
		}
		return e, count, true
	}
	return Event{}, count, false
}
