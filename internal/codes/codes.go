// Package codes names every kind of finding, and says what each means to doctor and to health.
package codes

// Hardware.
const (
	GPULost           = "gpu-lost"
	NoDriver          = "no-driver"
	OtherDriver       = "other-driver"
	NotInDriver       = "not-in-driver"
	ResetRequired     = "reset-required"
	NoKFDNode         = "no-kfd-node"
	PartitionsMissing = "partitions-missing"
	NoDeviceFile      = "no-device-file"
	DeviceMode        = "device-mode"
	Confined          = "confined"
	Unreadable        = "unreadable"
	OrderUnknown      = "order-unknown"
	MIGNoInstances    = "mig-no-instances"
	MIGProfileUnknown = "mig-profile-unknown"
	DetectionFailed   = "detection-failed"
	GPUUnreachable    = "gpu-unreachable"
	NoPersistence     = "no-persistence"
)

// Libraries.
const (
	LibraryNotFound   = "library-not-found"
	LibraryUntrusted  = "library-untrusted"
	LibraryUnloadable = "library-unloadable"
	LibraryCrashed    = "library-crashed"
	LibraryHung       = "library-hung"
	LibraryInitFailed = "library-init-failed"
	LibraryMismatch   = "library-mismatch"
	LibraryDisagrees  = "library-disagrees"
	StaleMutex        = "stale-mutex"
)

// What Slurm gets.
const (
	Integrated       = "integrated"
	Excluded         = "excluded"
	OtherVendor      = "other-vendor"
	IndexShift       = "index-shift"
	SettingUnused    = "setting-unused"
	TypesInterleave  = "types-interleave"
	CoresOmitted     = "cores-omitted"
	SiteAutoDetect   = "site-autodetect"
	NoSlurm          = "no-slurm"
	SlurmUnreachable = "slurm-unreachable"
	WaitOver         = "wait-over"
	FragmentKept     = "fragment-kept"
	LinksOmitted     = "links-omitted"
	ReleaseUnknown   = "release-unknown"
	TypeAdopted      = "type-adopted"
	SlicesAsWhole    = "slices-as-whole"
	ShardsRaised     = "shards-raised"
	SlurmRemembered  = "slurm-remembered"
	ConfLeftover     = "conf-leftover"
	HookAside        = "hook-aside"
	FragmentReduced  = "fragment-reduced"
	Setting          = "setting"
)

// Configuration.
const (
	Syntax             = "syntax"
	ByteOrderMark      = "byte-order-mark"
	Include            = "include"
	NodeUndeclared     = "node-undeclared"
	NodeTwice          = "node-twice"
	Geometry           = "geometry"
	RealMemory         = "real-memory"
	GresTypes          = "gres-types"
	GresMissing        = "gres-missing"
	GPUUnlisted        = "gpu-unlisted"
	Count              = "count"
	Shards             = "shards"
	TypeMismatch       = "type-mismatch"
	TypeMixed          = "type-mixed"
	NoFile             = "no-file"
	FileMissing        = "file-missing"
	FileTwice          = "file-twice"
	NotAGPU            = "not-a-gpu"
	Order              = "order"
	Cores              = "cores"
	CoresWrongSocket   = "cores-wrong-socket"
	Links              = "links"
	LinksMissing       = "links-missing"
	LinksDiffer        = "links-differ"
	FlagsMissing       = "flags-missing"
	FlagsWrong         = "flags-wrong"
	FlagsDiffer        = "flags-differ"
	NeedsConstrain     = "needs-constrain"
	TaskPlugin         = "task-plugin"
	AutoDetect         = "autodetect"
	HookMissing        = "hook-missing"
	FragmentUnincluded = "fragment-unincluded"
	FragmentStale      = "fragment-stale"
	NodeDrained        = "node-drained"
	LinksBackwards     = "links-backwards"
	SlurmUpgraded      = "slurm-upgraded"
	NeedsAutoDetect    = "needs-autodetect"
	LetterCase         = "letter-case"
	LineEnds           = "line-ends"
	NoConsume          = "no-consume"
	SelectType         = "select-type"
	MIGParent          = "mig-parent"
	MIGType            = "mig-type"
	Unchecked          = "unchecked"
)

// Health.
const (
	GPUCount               = "gpu-count"
	PartitionLost          = "partition-lost"
	PartitionChanged       = "partition-changed"
	MIGChanged             = "mig-changed"
	MemoryPartitionChanged = "memory-partition-changed"
	DeviceFileChanged      = "device-file-changed"
	OrderChanged           = "order-changed"
	ECCUncorrectable       = "ecc-uncorrectable"
	ECCCorrectable         = "ecc-correctable"
	ECCDeferred            = "ecc-deferred"
	BadPage                = "bad-page"
	RetiredPages           = "retired-pages"
	LinkLost               = "link-lost"
	LinkNarrow             = "link-narrow"
	State                  = "state"
	Textfile               = "textfile"
)

// Jobs.
const (
	JobNoGPUs      = "job-no-gpus"
	JobGPUUnknown  = "job-gpu-unknown"
	JobGPUUnusable = "job-gpu-unusable"
	JobGPUForeign  = "job-gpu-foreign"
	CUDAOrder      = "cuda-order"
	Tiles          = "tiles"
)

// Many nodes.
const (
	RecordCutOff = "record-cut-off"
	RecordBad    = "record-bad"
	RecordTwice  = "record-twice"
)
