//! One pass over a trace's events: what it asks for, and what every kind of file must offer it.

use std::cell::Cell;
use std::ops::RangeInclusive;

use crate::{Api, Detail, Event, Flat, Metadata, Nanos};

/// A set of kinds of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds(u8);

impl Kinds {
    /// No event.
    pub const NONE: Self = Self(0);
    /// NVTX ranges.
    pub const RANGES: Self = Self(1);
    /// Calls of the OS runtime.
    pub const OS_CALLS: Self = Self(2);
    /// Calls of CUDA's driver and runtime.
    pub const CUDA_CALLS: Self = Self(4);
    /// Kernels, copies, memsets, whole graphs and command buffers.
    pub const GPU_WORK: Self = Self(8);
    /// Every event that is none of those four. It includes the next three.
    pub const OTHERS: Self = Self(!15);
    /// Calls of Vulkan and of other libraries.
    pub const LIBRARY_CALLS: Self = Self(16);
    /// What the driver or a pool has allocated and freed.
    pub const MEMORY: Self = Self(32);
    /// Samples of NVTX counters, and the hardware counters of kernels.
    pub const COUNTERS: Self = Self(64);
    pub(crate) const REST: Self = Self(128);
    /// Every event.
    pub const ALL: Self = Self(!0);
    /// Sets that no event is in two of, and that together are all.
    pub const EACH: &[Self] = &[
        Self::RANGES,
        Self::OS_CALLS,
        Self::CUDA_CALLS,
        Self::GPU_WORK,
        Self::LIBRARY_CALLS,
        Self::MEMORY,
        Self::COUNTERS,
        Self::REST,
    ];

    /// The one of [`Self::EACH`] that has the event.
    #[inline]
    pub fn of(event: &Event) -> Self {
        match &event.detail {
            Detail::Range(..) => Self::RANGES,
            Detail::GpuWork(_) => Self::GPU_WORK,
            Detail::OsCall(_) => Self::OS_CALLS,
            Detail::ApiCall(call) if call.api != Api::Vulkan => Self::CUDA_CALLS,
            Detail::ApiCall(_) | Detail::Flat(Flat::LibraryCall(_)) => Self::LIBRARY_CALLS,
            Detail::MemoryUse(_) | Detail::Flat(Flat::PoolEvent(_)) => Self::MEMORY,
            Detail::Flat(Flat::CounterSample(_) | Flat::KernelCounter(_)) => Self::COUNTERS,
            Detail::Mark(_)
            | Detail::Label(_)
            | Detail::Overhead(_)
            | Detail::Scheduled { .. }
            | Detail::Sample { .. }
            | Detail::Backtrace { .. }
            | Detail::PythonStack { .. }
            | Detail::Flat(_) => Self::REST,
        }
    }

    /// The place of one of [`Self::EACH`] there.
    #[inline]
    pub fn place(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    /// The kinds of both sets.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Its kinds that are also in the other set.
    pub const fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Its kinds that are not in the other set.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether some kind is in both sets.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Which events a reading visits, of those that pass the trace's filter. The default is all.
///
/// In a trace that [can seek](crate::Trace::can_seek), the blocks that hold none of them are not decoded.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Only events that overlap this time, each of them whole. Those that [hold at all times](Event::is_timeless) always come.
    pub time: Option<RangeInclusive<Nanos>>,
    /// Whether GPU work overlaps the time already from its launch on.
    pub has_queued_work: bool,
    /// Only events that last at least this long. One that was open at the end lasts until its process ended.
    pub least_nanos: u64,
    /// Only these kinds.
    pub kinds: Kinds,
    /// If this is false, GPU work may come without its launch, since joining the two is much of a reading. Work with no
    /// [error bound](crate::GpuWork::error_bound) then has its length, but may lack its place in time.
    pub needs_launches: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self::of(Kinds::ALL)
    }
}

impl Selection {
    /// These kinds, at any time.
    pub fn of(kinds: Kinds) -> Self {
        Self { time: None, has_queued_work: false, least_nanos: 0, kinds, needs_launches: true }
    }
}

/// One of `count` parts of a trace's events. Each event is in exactly one, and each part can be read alone.
#[derive(Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// A source may leave out the other kinds, and what lies outside the time, unless it is GPU work that was launched
    /// by the end of that.
    pub kinds: Kinds,
    pub time: Option<(Nanos, Nanos)>,
    /// It may also leave out what is shorter.
    pub least_nanos: u64,
    pub needs_launches: bool,
    /// If the events of a thread need not stay together: about how many records may be decoded as one piece.
    pub piece_records: Option<u64>,
    /// How many threads may prepare the reading.
    pub threads: usize,
    pub shard: Shard,
    /// The visitor sets this when it wants no more. A source looks at it between batches.
    pub is_stopped: &'a Cell<bool>,
    /// Is told of each batch that is done, in the units of [`EventSource::size`].
    pub advance: &'a dyn Fn(u64),
}

/// Where a trace's events come from.
pub trait EventSource: Send + Sync {
    fn read(&self, metadata: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event));

    /// The work of a reading, in any unit.
    fn size(&self) -> u64;

    fn file_bytes(&self) -> u64;

    /// Whether reading a part takes time only for that part.
    fn can_seek(&self) -> bool {
        false
    }

    /// What is wrong with the file, as far as the readings so far have found.
    fn flaws(&self, metadata: &Metadata) -> Vec<String>;

    /// What tells each recording in it from any other, in whatever form it is stored.
    fn recordings(&self, metadata: &Metadata) -> Vec<String> {
        let first = metadata.images.first().map(|image| (&image.host, image.pid, image.rank));
        vec![format!("{} {first:?}", metadata.session.start_unix_nanos)]
    }
}
