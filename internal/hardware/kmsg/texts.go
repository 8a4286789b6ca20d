package kmsg

import (
	"cmp"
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

// The drivers of a text. nvrm is the core of NVIDIA's driver, whose lines start with a function's name and give no address.
const (
	amd, intel, nvrm, mellanox = "amdgpu", "i915 xe", "NVRM", "mlx5_core mlx4_core"
	anyDriver                  = "amdgpu i915 xe nvidia"
)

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
	{amd, "preemption-failed", Suspect,
		`HIQ MQD's queue_doorbell_id\d* is not 0|(?:XCC \d+: )?Queue preemption failed|cp queue (?:pipe \d+ queue \d+ )?preemption|` +
			`CP HQD .* time out|The cp might be in an unrecoverable state|Resetting wave fronts|Failed to quiesce KFD|unmap queue failed|` +
			`Failed to (?:evict|restore) (?:process queues|queue \d|queues)|Evicting process queues failed|` +
			`(?:\w+: )?Failed to remove queue \d|failed to remove hardware queue from MES`,
		"the compute queues could not be stopped or restarted"},
	{amd, "scheduler-hung", Suspect, `MES(?:\(\d+\))? (?:failed to respon|might be in unrecoverable state)`,
		"the GPU's scheduler did not answer"},
	{amd, "smu-hung", Suspect, `SMU: (?:I'm not done with your previous command|No response|response:0xFFFFFFFF)|SMU is in hanged state`,
		"the GPU's power controller did not answer"},
	{amd, "overheated", Suspect,
		`ERROR: (?:GPU over temperature range|GPU HW Critical Temperature Fault|System is going to shutdown due to GPU)`,
		"the GPU is too hot"},
	{amd, Throttled, Suspect, `WARN: GPU (?:is throttled|thermal throttling temperature reached)`,
		"the GPU is slowed down by heat or power"},
	{amd, "page-fault", Harmless, `\[\w+\] (?:no-)?retry page fault|\[\w+\] page fault`, "a program's page fault"},

	{intel, "wedged", Fatal,
		`CRITICAL: Xe has declared device \S+ as wedged|Failed to reset chip|Failed to initialize GPU, declaring it wedged`,
		"the GPU no longer accepts work"},
	{intel, "probe-failed", Fatal, `Device initialization failed|probe with driver \w+ failed`, "the GPU failed to start"},
	{intel, "hang", Suspect, `GPU HANG|Timedout job`, "a program hung on the GPU"},
	{intel, "engine-reset", Suspect, `Engine reset|Resetting \w+ for|reset (?:started|failed)`, "a part of the GPU was reset"},
	{intel, "memory-fault", Harmless, `Engine memory (?i:cat) error|Fault response: Unsuccessful`, "a program's page fault"},

	{nvrm, uvmFatal, Fatal, `uvm encountered global fatal error`, "a fatal error in NVIDIA's unified memory driver, which needs a reboot"},
	{nvrm, CallFailed, Suspect,
		`(?:Check|Assertion) failed: (?:GPU lost from the bus|Reset required|GPU marked for reset|Back to back GSP RPC timeout)|` +
			`rpcSendMessage failed with status 0x0000000f|Gpu marked for reset|Rate limiting GSP RPC error prints`,
		"a call in NVIDIA's driver failed, because a GPU is lost or needs a reset"},
	{nvrm, "nvlink-failed", Suspect,
		`Failed to update (?:Rx Detect Link mask|Link connection status)|Getting peer\d+'s postRxDetLinkMask failed|` +
			`Error performing RXDET|Failed to idle UVM peer traffic|` +
			`Failed to (?:activate link|request Link \d+ to transition to active|change ALI Links to active|get the link train status)|` +
			`Failed to (?:execute Pre Link Training|enable Links post topology|recover from uncontained NVLINK error)|` +
			`FAILED TO TRAIN|Timedout while checking to see if training|Nvlink post topology links setup failed|GPU\d+ marked Degraded`,
		"an NVLink could not be brought up"},

	// The firmware also reports notices as health issues, with a severity of 4 or more.
	{mellanox, "card-failed", Suspect,
		`device's health compromised|Health issue observed, .*severity\([0-3]\)|Fatal error \d+ detected|` +
			`PCI slot is unavailable|Driver is in error state|Internal error (?:mark was )?detected|device is going to be reset|` +
			`health recovery (?:failed|flow aborted)|.*timeout\. Will cause a leak of a command resource`,
		"the network card's firmware has failed, or did not answer"},
	{mellanox, "card-overheated", Suspect, `High temperature on sensors`, "the network card is too hot"},
	{mellanox, "cable-error", Suspect, `Port module event\[error\]`, "an error in a network cable or its module"},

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
	// Older kernels log some of amdgpu's lines without a device. Newer drivers of NVIDIA's add their own number for the GPU.
	const source = `(?:(amdgpu|nvidia|xe|i915|mlx[45]_core) ` + devicePattern + `: |amdgpu: |kfd kfd: |\[drm:amdgpu\w* \[amdgpu\]\] |` +
		`(NVRM): (?:GPU\d+ )?(?:\w+: )?)`
	// Tags follow: "amdgpu: ", "[drm] *ERROR* ", "GT0: ", "{7}", or mlx5's "poll_health:739:(pid 0): ".
	const tags = `(?:amdgpu: |\[drm\] |\*ERROR\* |(?:Tile|GT)\d+: |GUC: |\{\d+\} ?|[\w.]+:\d+:\(pid \d+\): )*`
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
	driver := cmp.Or(prefix[4], amd)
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
		if e.Device == "" && driver == amd && e.Verdict != Harmless { // It may be about a card that no job gets.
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
