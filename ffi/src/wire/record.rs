//! What a ring holds. A record is a kind, a time in ticks, and fields that are all 64-bit numbers.
//!
//! ```text
//! word 0   kind:8 | length in words:16 | a:16 | b:24
//! word 1   ticks
//! word 2.. fields
//! ```
//!
//! A record of two words has the fields `a` and `b`, which is all that a plain push or pop needs.
//! Missing fields read as 0, so a writer may leave out trailing zeros. Ticks of 0 mean a start before the capture.
//!
//! The trace file stores the kinds below 128 with these same fields. Once released, their numbers never
//! change, and their fields only grow at the end.

use bytemuck::{Pod, Zeroable};

use super::session::Source;

/// Longer names are cut.
pub const MAX_NAME_BYTES: usize = 16_000;
pub const MAX_RECORD_WORDS: usize = 2 + 3 + MAX_NAME_BYTES / 8;
/// Ranges from this depth on are counted, and not recorded.
pub const MAX_SHORT_DEPTH: u32 = (1 << 24) - 1;

/// In a ring, a name is 0 for none, a row of [`crate::calls`] below this, or from here on the number
/// that the same thread last gave it in a [`Kind::Text`] record. [`super::functions`] has more. The collector renumbers them all.
pub const FIRST_THREAD_NAME: u16 = 1024;
pub const NAME_LIMIT: u16 = FIRST_THREAD_NAME + 2048;
/// A thread numbers its lines of Python from 0, and starts again before it reaches this.
pub const PYTHON_LINE_LIMIT: usize = 1 << 15;

numbered! {
    Kind {
        /// [`Annotation`], or [`AnnotationWithFields`], as for a mark and a range's start.
        Push = 1,
        /// [`Level`] of the range that ends, or [`AmendedEnd`].
        Pop = 2,
        /// [`Level`]: the pops of this range and all inside it were dropped.
        PopsLost = 3,
        /// [`Annotation`]
        Mark = 4,
        /// [`Annotation`]
        RangeStart = 5,
        /// The range's id, or [`AmendedEnd`].
        RangeEnd = 6,
        /// [`Label`]
        Label = 7,
        /// [`OsCall`]
        OsCall = 8,
        /// [`CudaCall`]
        DriverCall = 9,
        /// [`UnfinishedCall`]
        UnfinishedCall = 10,
        /// For how many ticks we held the thread up, and an [`Overhead`].
        Overhead = 11,
        /// [`super::gpu::Work`]
        GpuWork = 12,
        /// [`super::gpu::MemoryUse`]
        MemoryUse = 13,
        /// [`CudaCall`]
        RuntimeCall = 14,
        /// [`CudaCall`] that a call of the runtime made. The runtime's call follows, with the same correlation id.
        NestedDriverCall = 15,
        /// The thread has ended inside some push/pop ranges.
        RangesAbandoned = 16,
        /// [`LibraryCall`]
        LibraryCall = 17,
        /// [`CounterSample`]
        CounterSample = 18,
        /// [`super::gpu::UnifiedMemory`]
        UnifiedMemory = 19,
        /// [`super::gpu::DriverOverhead`]
        DriverOverhead = 20,
        /// [`super::gpu::StreamOrder`]
        StreamOrder = 21,
        /// [`super::gpu::GraphNode`]. The collector writes it, just before the first work of that node.
        GraphNode = 22,
        /// [`super::gpu::PoolEvent`]
        PoolEvent = 23,
        /// [`super::counters::KernelCounter`]
        KernelCounter = 24,
        /// [`CudaCall`], whose `result` is a `VkResult` and whose `stream` is a queue. A submit has a correlation id only if
        /// its work is timed.
        VulkanCall = 25,
        /// [`super::vulkan::Span`]
        VulkanSpan = 26,

        /// A name's number, its length, and its bytes.
        Text = 128,
        /// The tid of the thread that writes this ring from here on.
        ThreadStart = 129,
        /// [`super::notice::Notice`]
        Notice = 130,
        /// [`super::gpu::ClockSample`]
        GpuClock = 131,
        /// [`super::gpu::Device`]
        GpuDevice = 132,
        /// [`Annotation`] of a [`super::kept`] range. It is stored as a push.
        KeptPush = 133,
        /// [`Backtrace`], and then the bytes of the stack.
        Backtrace = 134,
        /// A line's number, the length of its text, and that text, which is empty for a frame that is not shown.
        PythonLine = 135,
        /// The name and the duration of a call that has just returned, and then *frames*: their count, and their lines' numbers
        /// of 16 bits each, the innermost first. Stamped with that call's start.
        PythonStack = 136,
        /// The id of a graph's node that this thread has just captured, and then frames.
        GraphNodeCaptured = 137,
        /// The id of a graph's node, and that of the node of which it is a copy.
        GraphNodeCloned = 138,
        /// A return address that a [traced function](super::functions) is given, and the one that it stands for.
        CallSite = 139,
    }
}

impl Kind {
    /// A bit for each field that holds a name.
    #[inline]
    pub fn name_fields(self) -> u32 {
        match self {
            Self::Push | Self::KeptPush | Self::Mark | Self::RangeStart => {
                0b101 | 1 << (core::mem::offset_of!(AnnotationWithFields, fields) / 8)
            }
            Self::Pop => 0b1101,
            Self::RangeEnd => 0b1100,
            Self::CounterSample | Self::GraphNode => 0b1111,
            Self::PopsLost | Self::GpuWork | Self::DriverOverhead | Self::VulkanSpan => 0b1,
            Self::LibraryCall => 0b1 | 0b11 << (core::mem::offset_of!(LibraryCall, arguments) / 8),
            Self::UnfinishedCall => 0b1 | 1 << (core::mem::offset_of!(UnfinishedCall, module) / 8),
            Self::Label => 0b11,
            Self::KernelCounter => 0b111,
            Self::OsCall => 0b1 | 1 << (core::mem::offset_of!(OsCall, subject) / 8),
            Self::DriverCall | Self::RuntimeCall | Self::NestedDriverCall | Self::VulkanCall => {
                0b1 | 1 << (core::mem::offset_of!(CudaCall, kernel) / 8)
            }
            Self::UnifiedMemory
            | Self::StreamOrder
            | Self::Overhead
            | Self::MemoryUse
            | Self::PoolEvent
            | Self::RangesAbandoned
            | Self::Text
            | Self::ThreadStart
            | Self::Notice
            | Self::GpuClock
            | Self::GpuDevice
            | Self::Backtrace
            | Self::PythonLine
            | Self::PythonStack
            | Self::GraphNodeCaptured
            | Self::GraphNodeCloned
            | Self::CallSite => 0,
        }
    }

    /// The source whose count of events goes up by one. The end of a range is not counted again.
    #[inline]
    pub fn counts_for(self) -> Option<Source> {
        match self {
            Self::Push | Self::Mark | Self::RangeStart | Self::CounterSample => Some(Source::Nvtx),
            Self::OsCall => Some(Source::Osrt),
            Self::DriverCall | Self::RuntimeCall | Self::NestedDriverCall => Some(Source::Cuda),
            Self::VulkanCall => Some(Source::Vulkan),
            Self::GpuWork => Some(Source::Gpu),
            Self::LibraryCall => Some(Source::Library),
            Self::Pop
            | Self::PopsLost
            | Self::RangeEnd
            | Self::Label
            | Self::UnfinishedCall
            | Self::UnifiedMemory
            | Self::DriverOverhead
            | Self::StreamOrder
            | Self::Overhead
            | Self::MemoryUse
            | Self::PoolEvent
            | Self::KernelCounter
            | Self::VulkanSpan
            | Self::RangesAbandoned
            | Self::Text
            | Self::ThreadStart
            | Self::Notice
            | Self::GpuClock
            | Self::GpuDevice
            | Self::KeptPush
            | Self::Backtrace
            | Self::GraphNode
            | Self::PythonLine
            | Self::PythonStack
            | Self::GraphNodeCaptured
            | Self::GraphNodeCloned
            | Self::CallSite => None,
        }
    }
}

/// A record's first word.
#[derive(Clone, Copy)]
pub struct Head(pub u64);

impl Head {
    #[inline(always)]
    pub fn new(kind: Kind, words: usize) -> Self {
        Self(kind as u64 | (words as u64) << 8)
    }

    #[inline(always)]
    pub fn short(kind: Kind, a: u16, b: u32) -> Self {
        Self(Self::new(kind, 2).0 | u64::from(a) << 24 | u64::from(b) << 40)
    }

    /// The head of a driver's call whose fields are a [`PackedLaunch`]. Its `a` is 1.
    #[inline(always)]
    pub fn of_packed_launch(kind: Kind) -> Self {
        Self(Self::new(kind, 2 + size_of::<PackedLaunch>() / 8).0 | 1 << 24)
    }

    #[inline]
    pub fn kind(self) -> Option<Kind> {
        Kind::from_number(self.0 & 0xff)
    }

    #[inline]
    pub fn words(self) -> usize {
        (self.0 >> 8) as u16 as usize
    }

    #[inline]
    pub fn short_fields(self) -> [u64; 2] {
        [self.0 >> 24 & 0xffff, self.0 >> 40]
    }
}

/// A record's fields as one of the structs below. Missing fields are 0, and extra ones are ignored.
#[inline(always)]
pub fn from_fields<T: Pod>(fields: &[u64]) -> T {
    let mut record = T::zeroed();
    let slots: &mut [u64] = bytemuck::cast_slice_mut(core::slice::from_mut(&mut record));
    // A plain copy would become a call of memcpy, which takes longer than these few words.
    for (at, slot) in slots.iter_mut().enumerate() {
        *slot = fields.get(at).copied().unwrap_or(0);
    }
    record
}

/// A struct's fields, less its trailing zeros. One is always left, to tell it from a short record.
#[inline(always)]
pub fn to_fields<T: Pod>(record: &T) -> &[u64] {
    let fields: &[u64] = bytemuck::cast_slice(core::slice::from_ref(record));
    &fields[..fields.iter().rposition(|&field| field != 0).map_or(1, |last| last + 1)]
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Annotation {
    pub name: u64,
    /// How many ranges of a push's domain were open on the thread.
    pub depth: u64,
    /// The domain's name; 0 is the default domain.
    pub domain: u64,
    /// 1 if the name was a registered string.
    pub registered: u64,
    /// ARGB, with bit 32 set if a colour was given.
    pub color: u64,
    pub category: u64,
    /// A [`crate::nvtx::PayloadType`], or 0.
    pub payload_type: u64,
    pub payload: u64,
    /// The id of a start/end range, which is unique in its image.
    pub range_id: u64,
}

/// What an event with a structured payload has in place of an [`Annotation`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct AnnotationWithFields {
    pub annotation: Annotation,
    /// A name whose text is a JSON object of the payload's fields.
    pub fields: u64,
}

/// The end of a range that has a structured payload. Each attribute that is not 0 replaces that of the start.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct AmendedEnd {
    /// A pop's [`Level`], or the id of a start/end range and 0.
    pub range: [u64; 2],
    pub name: u64,
    /// As in [`AnnotationWithFields`]. They add to those of the start.
    pub fields: u64,
    pub registered: u64,
    pub color: u64,
    pub category: u64,
}

/// One value of an NVTX counter.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct CounterSample {
    pub name: u64,
    pub domain: u64,
    /// The names of its scope and its unit.
    pub scope: u64,
    pub unit: u64,
    /// The bits of an `f64`.
    pub value: u64,
    /// 1 if the value is the change since the last sample.
    pub is_delta: u64,
    /// How many nanoseconds before the record's time it was taken.
    pub age: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Level {
    pub domain: u64,
    pub depth: u64,
}

numbered! {
    /// What a [`Label`] gives a name to, and so what its `id` is.
    Labelled {
        /// A tid, named by `pthread_setname_np` or `prctl`.
        OsThread = 1,
        /// A tid, named through NVTX.
        NvtxThread = 2,
        Category = 3,
        /// A stream's handle.
        Stream = 4,
        Context = 5,
        Device = 6,
        CudaEvent = 7,
        /// The domain itself, when it is created.
        Domain = 8,
        DestroyedDomain = 9,
        /// A tid, with the name that the kernel had for it at its first hook.
        InheritedThreadName = 10,
        /// The id of a queue of Vulkan.
        Queue = 11,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Label {
    pub name: u64,
    pub domain: u64,
    /// A [`Labelled`].
    pub labelled: u64,
    pub id: u64,
}

/// A call of libc. It is stamped with its start, and written when it returns.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct OsCall {
    pub name: u64,
    pub duration: u64,
    /// The return value, sign-extended.
    pub result: u64,
    /// How many hooked calls it ran inside.
    pub nesting: u64,
    /// errno, if the result was -1.
    pub errno: u64,
    /// The name of its file or socket, if it took long.
    pub subject: u64,
    /// The address of its lock, condition, semaphore or futex.
    pub object: u64,
    /// The tid that held its mutex when it began.
    pub holder: u64,
}

/// A call of another library. It is stamped with its start, and written when it returns.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct LibraryCall {
    pub name: u64,
    pub duration: u64,
    /// The size of this rank's part of a collective or a message.
    pub bytes: u64,
    /// A number that is the same on every rank of the call's communicator, or 0.
    pub communicator: u64,
    /// For a product of matrices, a name whose text is a JSON object of its sizes and types.
    pub arguments: u64,
    /// For a [traced function](super::functions), the name of its library's file.
    pub module: u64,
}

/// What the collector needs to find the callers of a call that has just returned. Stamped with that call's start.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Backtrace {
    /// The call's name.
    pub name: u64,
    pub duration: u64,
    pub registers: Registers,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// The link register, on aarch64 only.
    pub link: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct UnfinishedCall {
    pub name: u64,
    /// A [`Source`].
    pub source: u64,
    pub nesting: u64,
    /// 1 if the thread went on without returning from it, by cancellation or `siglongjmp`.
    pub is_abandoned: u64,
    /// The address of its lock, condition, semaphore or futex.
    pub object: u64,
    /// The tid that held its mutex: at the end if the collector could read that, and otherwise when the call began.
    pub holder: u64,
    /// As in [`LibraryCall`].
    pub module: u64,
}

numbered! {
    /// Why we held a thread up.
    Overhead {
        RingFull = 0,
        /// Describing the devices, and loading CUPTI.
        GpuStart = 1,
        /// Waiting for GPU work to be read, or for the file to be written.
        Flush = 2,
        /// Moving on in a ring, which may take a new mapping.
        RingGrowth = 3,
        /// Giving a new thread its ring, and a new process its arena.
        ThreadStart = 4,
        /// Waiting for the collector to open or close a capture, or to write a dump.
        CaptureRequest = 5,
        /// Waiting for a GPU to be idle, for a kernel that is measured, or for its counters.
        Counters = 6,
        /// Asking the collector which functions of new libraries are traced, and hooking those.
        FunctionChoice = 7,
    }
}

impl Overhead {
    pub fn description(self) -> &'static str {
        match self {
            Self::RingFull => "Waiting for the cutrace collector",
            Self::GpuStart => "Starting to time the GPU",
            Self::Flush => "Flushing the trace",
            Self::RingGrowth => "Growing a cutrace buffer",
            Self::ThreadStart => "Starting to trace a thread",
            Self::CaptureRequest => "Starting or ending a capture",
            Self::Counters => "Reading hardware counters",
            Self::FunctionChoice => "Choosing the functions to trace",
        }
    }
}

numbered! {
    /// What a CUDA call asked for, and so which fields of [`CudaCall`] are filled.
    CudaRequest {
        /// `stream`
        StreamCall = 1,
        /// `stream`, `kernel`, `grid`, `block`, and `bytes` of dynamic shared memory
        Launch = 2,
        /// `stream`, `bytes`, `direction`
        Copy = 3,
        /// `stream`, `bytes`
        Memset = 4,
        /// `bytes`
        Allocation = 5,
        /// `stream`. A timed submit of Vulkan is one too.
        GraphLaunch = 6,
    }
}

numbered! {
    /// The direction of a copy, numbered as in CUPTI.
    Direction {
        Unknown = 0,
        HostToDevice = 1,
        DeviceToHost = 2,
        HostToArray = 3,
        ArrayToHost = 4,
        ArrayToArray = 5,
        ArrayToDevice = 6,
        DeviceToArray = 7,
        DeviceToDevice = 8,
        HostToHost = 9,
        PeerToPeer = 10,
        /// The `Unified` directions are migrations of managed memory.
        UnifiedHostToDevice = 11,
        UnifiedDeviceToHost = 12,
        UnifiedDeviceToDevice = 13,
    }
}

/// A call of the driver or the runtime. It is stamped with its start, and written when it returns.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct CudaCall {
    pub name: u64,
    pub duration: u64,
    /// The call's id, which is unique in its image, except that a [`Kind::NestedDriverCall`] shares its caller's.
    pub correlation: u64,
    pub result: u64,
    /// A [`CudaRequest`], or 0.
    pub request: u64,
    /// The stream's handle. The legacy default stream is always 1, and the per-thread one 2.
    pub stream: u64,
    pub bytes: u64,
    /// A [`Direction`].
    pub direction: u64,
    /// The kernel's mangled name.
    pub kernel: u64,
    pub grid: [u64; 3],
    pub block: [u64; 3],
}

/// The [`CudaCall`] of a launch that has succeeded, in half as many cache lines. Only rings hold it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct PackedLaunch {
    pub duration: u64,
    pub correlation: u64,
    pub stream: u64,
    pub name: u16,
    pub kernel: u16,
    pub shared_bytes: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

impl From<PackedLaunch> for CudaCall {
    #[inline]
    fn from(launch: PackedLaunch) -> Self {
        Self {
            name: launch.name.into(),
            duration: launch.duration,
            correlation: launch.correlation,
            request: CudaRequest::Launch as u64,
            stream: launch.stream,
            bytes: launch.shared_bytes.into(),
            kernel: launch.kernel.into(),
            grid: launch.grid.map(u64::from),
            block: launch.block.map(u64::from),
            ..Self::default()
        }
    }
}
