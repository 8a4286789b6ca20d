package codes

// Facts is what a code means, apart from its message.
type Facts struct {
	Step  Step
	Class Class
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
	StepSetUp       Step = "set-up"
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

// Table has a row for every code. A test checks docs/findings.md against it.
var Table = map[string]Facts{
	// Hardware.
	GPULost:           {StepBus, Failure},
	NoDriver:          {StepDriver, Failure},
	OtherDriver:       {StepDriver, Failure},
	NotInDriver:       {StepDriver, Failure},
	ResetRequired:     {StepDriver, Failure},
	NoKFDNode:         {StepKFD, Failure},
	PartitionsMissing: {StepKFD, Note},
	NoDeviceFile:      {StepDeviceFiles, Failure},
	DeviceMode:        {StepDeviceFiles, Note},
	Confined:          {StepGPUs, Note},
	Unreadable:        {StepGPUs, Unseen},
	OrderUnknown:      {StepGPUs, Note},
	MIGNoInstances:    {StepGPUs, Note},
	MIGProfileUnknown: {StepGPUs, Note},
	DetectionFailed:   {StepGPUs, Unseen},
	GPUUnreachable:    {StepDriver, Failure},
	NoPersistence:     {StepDriver, Note},

	// Libraries.
	LibraryNotFound:   {StepLibraries, Note},
	LibraryUntrusted:  {StepLibraries, Note},
	LibraryUnloadable: {StepLibraries, Unseen},
	LibraryCrashed:    {StepLibraries, Unseen},
	LibraryHung:       {StepLibraries, Unseen},
	LibraryInitFailed: {StepLibraries, Unseen},
	LibraryMismatch:   {StepLibraries, Optional},
	LibraryDisagrees:  {StepLibraries, Note},
	StaleMutex:        {StepMutexFiles, Note},

	// What Slurm gets.
	Integrated:       {StepGPUs, Choice},
	Excluded:         {StepGPUs, Choice},
	OtherVendor:      {StepGPUs, Choice},
	IndexShift:       {StepGPUs, Choice},
	SettingUnused:    {StepGPUs, Choice},
	TypesInterleave:  {StepFragment, Note},
	CoresOmitted:     {StepFragment, Note},
	SiteAutoDetect:   {StepFragment, Note},
	NoSlurm:          {StepSlurm, Note},
	SlurmUnreachable: {StepSlurm, Unseen},
	WaitOver:         {StepHook, Note},
	FragmentKept:     {StepHook, Note},
	LinksOmitted:     {StepFragment, Note},
	ReleaseUnknown:   {StepFragment, Note},
	TypeAdopted:      {StepFragment, Note},
	SlicesAsWhole:    {StepFragment, Note},
	ShardsRaised:     {StepFragment, Note},
	SlurmRemembered:  {StepSlurm, Note},
	ConfLeftover:     {StepSlurm, Note},
	HookAside:        {StepHook, Note},
	FragmentReduced:  {StepHook, Note},
	Setting:          {StepHook, Note},

	// Configuration.
	Syntax:             {StepSlurm, Note},
	ByteOrderMark:      {StepSlurm, Note},
	Include:            {StepSlurm, Note},
	NodeUndeclared:     {StepSlurm, Note},
	NodeTwice:          {StepSlurm, Note},
	Geometry:           {StepSlurm, Note},
	RealMemory:         {StepSlurm, Note},
	GresTypes:          {StepSlurm, Note},
	GresMissing:        {StepSlurm, Note},
	GPUUnlisted:        {StepSlurm, Note},
	Count:              {StepSlurm, Note},
	Shards:             {StepSlurm, Note},
	TypeMismatch:       {StepSlurm, Note},
	TypeMixed:          {StepSlurm, Note},
	NoFile:             {StepSlurm, Note},
	FileMissing:        {StepSlurm, Note},
	FileTwice:          {StepSlurm, Note},
	NotAGPU:            {StepSlurm, Note},
	Order:              {StepSlurm, Note},
	Cores:              {StepSlurm, Note},
	CoresWrongSocket:   {StepSlurm, Note},
	Links:              {StepSlurm, Note},
	LinksMissing:       {StepSlurm, Note},
	LinksDiffer:        {StepSlurm, Note},
	FlagsMissing:       {StepSlurm, Note},
	FlagsWrong:         {StepSlurm, Note},
	FlagsDiffer:        {StepSlurm, Note},
	NeedsConstrain:     {StepSlurm, Note},
	TaskPlugin:         {StepSlurm, Note},
	AutoDetect:         {StepSlurm, Note},
	HookMissing:        {StepHook, Note},
	FragmentUnincluded: {StepFragment, Note},
	FragmentStale:      {StepFragment, Note},
	NodeDrained:        {StepSlurm, Note},
	LinksBackwards:     {StepSlurm, Note},
	SlurmUpgraded:      {StepSlurm, Note},
	NeedsAutoDetect:    {StepSlurm, Note},
	LetterCase:         {StepSlurm, Note},
	LineEnds:           {StepSlurm, Note},
	NoConsume:          {StepSlurm, Note},
	SelectType:         {StepSlurm, Note},
	MIGParent:          {StepSlurm, Note},
	MIGType:            {StepSlurm, Note},
	PowerSaving:        {StepSlurm, Note},
	Unchecked:          {StepSlurm, Note},

	// Health.
	GPUCount:               {StepHealth, Fault},
	PartitionLost:          {StepHealth, Fault},
	PartitionChanged:       {StepHealth, Fault},
	MIGChanged:             {StepHealth, Fault},
	MemoryPartitionChanged: {StepHealth, Note},
	DeviceFileChanged:      {StepHealth, Fault},
	OrderChanged:           {StepHealth, Fault},
	ECCUncorrectable:       {StepHealth, Optional},
	ECCCorrectable:         {StepHealth, Note},
	ECCStorm:               {StepHealth, Fault},
	ECCDeferred:            {StepHealth, Optional},
	BadPage:                {StepHealth, Fault},
	RetiredPages:           {StepHealth, Note},
	LinkLost:               {StepHealth, Note},
	LinkNarrow:             {StepHealth, Note},
	State:                  {StepHealth, Note},
	RunsHot:                {StepHealth, Note},
	RecordsWaiting:         {StepHealth, Note},
	RecordsDropped:         {StepHealth, Note},
	Textfile:               {StepHealth, Note},
	Xid:                    {StepHealth, Fault},
	AMDGPUFatal:            {StepHealth, Fault},
	KernelFatal:            {StepHealth, Fault},
	ECCLogged:              {StepHealth, Optional},
	KernelWarning:          {StepHealth, Note},
	LogUnreadable:          {StepHealth, Unseen},
	RemapFailed:            {StepHealth, Fault},
	RemapPending:           {StepHealth, Note},
	RecoveryAction:         {StepHealth, Fault},
	FabricFailed:           {StepHealth, Fault},
	FabricPending:          {StepHealth, Note},
	FabricDegraded:         {StepHealth, Note},
	Slowdown:               {StepHealth, Note},
	PortDown:               {StepHealth, Optional},
	PortSlow:               {StepHealth, Optional},
	PortFlapping:           {StepHealth, Note},
	GPUReplaced:            {StepHealth, Note},
	ProcessLeft:            {StepHealth, Fault},
	MemoryLeft:             {StepHealth, Fault},
	Recovery:               {StepHealth, Note},
	NoEffect:               {StepSetUp, Note},
	ScriptMissing:          {StepSetUp, Note},
	Barred:                 {StepHealth, Note},
	FleetStopped:           {StepHealth, Note},
	UndrainWaits:           {StepHealth, Note},

	// Jobs.
	JobNoGPUs:      {StepNone, Note},
	JobGPUUnknown:  {StepNone, Note},
	JobGPUUnusable: {StepNone, Note},
	JobGPUForeign:  {StepNone, Note},
	RuntimeMissing: {StepNone, Note},
	RuntimeFailed:  {StepNone, Note},
	RuntimeSlow:    {StepNone, Note},
	CUDAOrder:      {StepNone, Note},
	Tiles:          {StepNone, Note},
	CoresFar:       {StepNone, Note},
	CoresShared:    {StepNone, Note},
	CoresUnused:    {StepNone, Note},
	NoCard:         {StepNone, Note},
	RanksCrowded:   {StepNone, Note},
	GPUsUnlinked:   {StepNone, Note},

	// Many nodes.
	RecordCutOff: {StepNone, Note},
	RecordBad:    {StepNone, Note},
	RecordTwice:  {StepNone, Note},
	TRESType:     {StepNone, Note},
	PatchSkips:   {StepNone, Note},
	PatchChanges: {StepNone, Note},
	PatchReview:  {StepNone, Note},
}
