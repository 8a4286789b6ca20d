package codes

// Facts is what a code means, apart from its message.
type Facts struct {
	Step   Step
	Class  Class
	Source Source
}

// Step is where doctor shows a finding.
type Step string

// Doctor's steps, in its order. StepNone is for the findings of other commands.
const (
	StepBus         Step = "bus"
	StepDriver      Step = "driver"
	StepKFD         Step = "KFD"
	StepDeviceFiles Step = "device files"
	StepLibraries   Step = "libraries"
	StepGPUs        Step = "GPUs"
	StepHealth      Step = "health"
	StepSlurmPlugin Step = "Slurm's rsmi"
	StepMutexFiles  Step = "mutex files"
	StepHook        Step = "hook"
	StepFragment    Step = "fragment"
	StepSlurm       Step = "Slurm"
	StepNone        Step = ""
)

// Class says whether a finding can drain a node.
type Class string

// The classes.
const (
	// Note never drains.
	Note Class = "note"
	// Choice is about which GPUs gresgen gives Slurm. It never drains, and says nothing of a hand-written gres.conf.
	Choice Class = "choice"
	// Unseen never drains, but its source could not be read, so a fault there may be hidden.
	Unseen Class = "unseen"
	// Failure is a GPU that does not work. It drains if that GPU is expected.
	Failure Class = "failure"
	// Fault drains.
	Fault Class = "fault"
	// Optional drains if a setting asks for it.
	Optional Class = "optional"
)

// Source is where a fault shows. The fault ends only when that place has been read again, and is clean.
type Source string

// The sources.
const (
	NoSource        Source = ""
	FromDriver      Source = "driver"      // the PCI bus, and the driver's list of GPUs
	FromLibrary     Source = "library"     // the vendor's library
	FromCounters    Source = "counters"    // the GPU's error counters
	FromPages       Source = "pages"       // the GPU's list of bad pages
	FromLog         Source = "log"         // the kernel's log
	FromPorts       Source = "ports"       // the network card's ports
	FromProcesses   Source = "processes"   // the driver's list of the processes on a GPU
	FromDeclaration Source = "declaration" // the number of GPUs that Slurm has for the node
	FromSlurmd      Source = "slurmd"      // the fragment that the running slurmd has read
)

// Table has a row for every code. A test holds docs/findings.md against it.
var Table = map[string]Facts{
	// Hardware.
	GPULost:           {StepBus, Failure, FromDriver},
	NoDriver:          {StepDriver, Failure, FromDriver},
	OtherDriver:       {StepDriver, Failure, FromDriver},
	NotInDriver:       {StepDriver, Failure, FromDriver},
	ResetRequired:     {StepDriver, Failure, FromLibrary},
	NoKFDNode:         {StepKFD, Failure, FromDriver},
	PartitionsMissing: {StepKFD, Note, NoSource},
	NoDeviceFile:      {StepDeviceFiles, Failure, FromDriver},
	DeviceMode:        {StepDeviceFiles, Note, NoSource},
	Confined:          {StepGPUs, Note, NoSource},
	Unreadable:        {StepGPUs, Unseen, FromDriver},
	OrderUnknown:      {StepGPUs, Note, NoSource},
	MIGNoInstances:    {StepGPUs, Note, NoSource},
	MIGProfileUnknown: {StepGPUs, Note, NoSource},
	DetectionFailed:   {StepGPUs, Unseen, FromDriver},
	GPUUnreachable:    {StepDriver, Failure, FromLibrary},
	NoPersistence:     {StepDriver, Note, NoSource},

	// Libraries.
	LibraryNotFound:   {StepLibraries, Note, NoSource},
	LibraryUntrusted:  {StepLibraries, Note, NoSource},
	LibraryUnloadable: {StepLibraries, Unseen, FromLibrary},
	LibraryCrashed:    {StepLibraries, Unseen, FromLibrary},
	LibraryHung:       {StepLibraries, Unseen, FromLibrary},
	LibraryInitFailed: {StepLibraries, Unseen, FromLibrary},
	LibraryMismatch:   {StepLibraries, Optional, FromLibrary},
	LibraryDisagrees:  {StepLibraries, Note, NoSource},
	StaleMutex:        {StepMutexFiles, Note, NoSource},

	// What Slurm gets.
	Integrated:       {StepGPUs, Choice, NoSource},
	Excluded:         {StepGPUs, Choice, NoSource},
	OtherVendor:      {StepGPUs, Choice, NoSource},
	IndexShift:       {StepGPUs, Choice, NoSource},
	SettingUnused:    {StepGPUs, Choice, NoSource},
	TypesInterleave:  {StepFragment, Note, NoSource},
	CoresOmitted:     {StepFragment, Note, NoSource},
	SiteAutoDetect:   {StepFragment, Note, NoSource},
	NoSlurm:          {StepSlurm, Note, NoSource},
	SlurmUnreachable: {StepSlurm, Unseen, FromDeclaration},
	WaitOver:         {StepHook, Note, NoSource},
	FragmentKept:     {StepHook, Note, NoSource},
	LinksOmitted:     {StepFragment, Note, NoSource},
	ReleaseUnknown:   {StepFragment, Note, NoSource},
	TypeAdopted:      {StepFragment, Note, NoSource},
	SlicesAsWhole:    {StepFragment, Note, NoSource},
	ShardsRaised:     {StepFragment, Note, NoSource},
	SlurmRemembered:  {StepSlurm, Note, NoSource},
	ConfLeftover:     {StepSlurm, Note, NoSource},
	HookAside:        {StepHook, Note, NoSource},
	FragmentReduced:  {StepHook, Note, NoSource},
	Setting:          {StepHook, Note, NoSource},

	// Configuration.
	Syntax:             {StepSlurm, Note, NoSource},
	ByteOrderMark:      {StepSlurm, Note, NoSource},
	Include:            {StepSlurm, Note, NoSource},
	NodeUndeclared:     {StepSlurm, Note, NoSource},
	NodeTwice:          {StepSlurm, Note, NoSource},
	Geometry:           {StepSlurm, Note, NoSource},
	RealMemory:         {StepSlurm, Note, NoSource},
	GresTypes:          {StepSlurm, Note, NoSource},
	GresMissing:        {StepSlurm, Note, NoSource},
	GPUUnlisted:        {StepSlurm, Note, NoSource},
	Count:              {StepSlurm, Note, NoSource},
	Shards:             {StepSlurm, Note, NoSource},
	TypeMismatch:       {StepSlurm, Note, NoSource},
	TypeMixed:          {StepSlurm, Note, NoSource},
	NoFile:             {StepSlurm, Note, NoSource},
	FileMissing:        {StepSlurm, Note, NoSource},
	FileTwice:          {StepSlurm, Note, NoSource},
	NotAGPU:            {StepSlurm, Note, NoSource},
	Order:              {StepSlurm, Note, NoSource},
	Cores:              {StepSlurm, Note, NoSource},
	CoresWrongSocket:   {StepSlurm, Note, NoSource},
	Links:              {StepSlurm, Note, NoSource},
	LinksMissing:       {StepSlurm, Note, NoSource},
	LinksDiffer:        {StepSlurm, Note, NoSource},
	FlagsMissing:       {StepSlurm, Note, NoSource},
	FlagsWrong:         {StepSlurm, Note, NoSource},
	FlagsDiffer:        {StepSlurm, Note, NoSource},
	NeedsConstrain:     {StepSlurm, Note, NoSource},
	TaskPlugin:         {StepSlurm, Note, NoSource},
	AutoDetect:         {StepSlurm, Note, NoSource},
	HookMissing:        {StepHook, Note, NoSource},
	FragmentUnincluded: {StepFragment, Note, NoSource},
	FragmentStale:      {StepFragment, Note, NoSource},
	NodeDrained:        {StepSlurm, Note, NoSource},
	LinksBackwards:     {StepSlurm, Note, NoSource},
	SlurmUpgraded:      {StepSlurm, Note, NoSource},
	NeedsAutoDetect:    {StepSlurm, Note, NoSource},
	LetterCase:         {StepSlurm, Note, NoSource},
	LineEnds:           {StepSlurm, Note, NoSource},
	NoConsume:          {StepSlurm, Note, NoSource},
	SelectType:         {StepSlurm, Note, NoSource},
	MIGParent:          {StepSlurm, Note, NoSource},
	MIGType:            {StepSlurm, Note, NoSource},
	Unchecked:          {StepSlurm, Note, NoSource},

	// Health.
	GPUCount:               {StepHealth, Fault, FromDeclaration},
	PartitionLost:          {StepHealth, Fault, FromDriver},
	PartitionChanged:       {StepHealth, Fault, FromSlurmd},
	MIGChanged:             {StepHealth, Fault, FromSlurmd},
	MemoryPartitionChanged: {StepHealth, Note, NoSource},
	DeviceFileChanged:      {StepHealth, Fault, FromSlurmd},
	OrderChanged:           {StepHealth, Fault, FromSlurmd},
	ECCUncorrectable:       {StepHealth, Optional, FromCounters},
	ECCCorrectable:         {StepHealth, Note, NoSource},
	ECCDeferred:            {StepHealth, Optional, FromCounters},
	BadPage:                {StepHealth, Fault, FromPages},
	RetiredPages:           {StepHealth, Note, NoSource},
	LinkLost:               {StepHealth, Note, NoSource},
	LinkNarrow:             {StepHealth, Note, NoSource},
	State:                  {StepHealth, Note, NoSource},
	Textfile:               {StepHealth, Note, NoSource},
	Xid:                    {StepHealth, Fault, FromLog},
	AMDGPUFatal:            {StepHealth, Fault, FromLog},
	ECCLogged:              {StepHealth, Optional, FromLog},
	KernelWarning:          {StepHealth, Note, NoSource},
	LogUnreadable:          {StepHealth, Unseen, FromLog},
	RemapFailed:            {StepHealth, Fault, FromLibrary},
	RemapPending:           {StepHealth, Note, NoSource},
	RecoveryAction:         {StepHealth, Fault, FromLibrary},
	FabricFailed:           {StepHealth, Fault, FromLibrary},
	FabricPending:          {StepHealth, Note, NoSource},
	PortDown:               {StepHealth, Optional, FromPorts},
	PortSlow:               {StepHealth, Optional, FromPorts},
	GPUReplaced:            {StepHealth, Note, NoSource},
	ProcessLeft:            {StepHealth, Fault, FromProcesses},
	MemoryLeft:             {StepHealth, Fault, FromProcesses},
	UndrainWaits:           {StepHealth, Note, NoSource},

	// Jobs.
	JobNoGPUs:      {StepNone, Note, NoSource},
	JobGPUUnknown:  {StepNone, Note, NoSource},
	JobGPUUnusable: {StepNone, Note, NoSource},
	JobGPUForeign:  {StepNone, Note, NoSource},
	CUDAOrder:      {StepNone, Note, NoSource},
	Tiles:          {StepNone, Note, NoSource},
	CoresFar:       {StepNone, Note, NoSource},
	CoresShared:    {StepNone, Note, NoSource},
	CoresUnused:    {StepNone, Note, NoSource},
	NoCard:         {StepNone, Note, NoSource},
	RanksCrowded:   {StepNone, Note, NoSource},
	GPUsUnlinked:   {StepNone, Note, NoSource},

	// Many nodes.
	RecordCutOff: {StepNone, Note, NoSource},
	RecordBad:    {StepNone, Note, NoSource},
	RecordTwice:  {StepNone, Note, NoSource},
	TRESType:     {StepNone, Note, NoSource},
	PatchSkips:   {StepNone, Note, NoSource},
	PatchChanges: {StepNone, Note, NoSource},
	PatchReview:  {StepNone, Note, NoSource},
}
