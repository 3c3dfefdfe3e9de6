//! Which records a reading needs for the kinds of event that it wants.

use cutrace_ffi::wire::record::Kind;
use cutrace_format::block::BlockKind;
use cutrace_format::columns::{MAX_FIELDS, Widths};
use cutrace_format::summary::bit_of;

use super::catalogue::Entry;
use super::needed_calls::NeededCalls;
use crate::Kinds;

/// The kinds of event that a record can give, and whether joining work to its launch needs it.
fn use_of(kind: Kind) -> (Kinds, bool) {
    match kind {
        Kind::Push | Kind::Pop | Kind::PopsLost | Kind::RangesAbandoned => (Kinds::RANGES, true),
        Kind::RangeStart | Kind::RangeEnd => (Kinds::RANGES, false),
        Kind::OsCall => (Kinds::OS_CALLS, false),
        Kind::DriverCall | Kind::RuntimeCall => (Kinds::CUDA_CALLS, true),
        Kind::NestedDriverCall => (Kinds::CUDA_CALLS, false),
        Kind::VulkanCall => (Kinds::LIBRARY_CALLS, true),
        Kind::LibraryCall => (Kinds::LIBRARY_CALLS, false),
        Kind::MemoryUse | Kind::PoolEvent => (Kinds::MEMORY, false),
        Kind::CounterSample | Kind::KernelCounter => (Kinds::COUNTERS, false),
        Kind::UnfinishedCall => (Kinds::OS_CALLS.and(Kinds::CUDA_CALLS).and(Kinds::LIBRARY_CALLS), false),
        Kind::GpuWork => (Kinds::GPU_WORK, false),
        Kind::UnifiedMemory => (Kinds::GPU_WORK.and(Kinds::REST), false),
        Kind::Mark
        | Kind::Label
        | Kind::Overhead
        | Kind::DriverOverhead
        | Kind::StreamOrder
        | Kind::GraphNode
        | Kind::VulkanSpan => (Kinds::REST, false),
        Kind::Text
        | Kind::ThreadStart
        | Kind::Notice
        | Kind::GpuClock
        | Kind::GpuDevice
        | Kind::KeptPush
        | Kind::Backtrace
        | Kind::PythonLine
        | Kind::PythonStack
        | Kind::GraphNodeCaptured
        | Kind::GraphNodeCloned
        | Kind::CallSite => (Kinds::NONE, false),
    }
}

#[derive(Clone)]
pub struct Wanted {
    pub widths: Widths,
    pub has_observations: bool,
    pub has_launches: bool,
    /// The calls that are kept for their work. With `None`, all are.
    pub calls: Option<NeededCalls>,
    /// The bit of each kind of record that gives wanted events.
    records: u64,
}

impl Wanted {
    pub fn new(kinds: Kinds, needs_launches: bool) -> Self {
        let has_launches = needs_launches && kinds.overlaps(Kinds::GPU_WORK);
        let mut wanted = Self {
            widths: [0; 256],
            has_observations: kinds.overlaps(Kinds::REST),
            has_launches,
            calls: None,
            records: 0,
        };
        for (number, kind) in
            (0..=u8::MAX).filter_map(|number| Some((number, Kind::from_number(number.into())?)))
        {
            let (gives, is_for_launches) = use_of(kind);
            wanted.records |= if gives.overlaps(kinds) { bit_of(number) } else { 0 };
            if gives.overlaps(kinds) || is_for_launches && has_launches {
                wanted.widths[usize::from(number)] = MAX_FIELDS as u8;
            }
        }
        wanted
    }

    pub fn keeping(&self, calls: Option<NeededCalls>) -> Self {
        Self { calls, ..*self }
    }

    /// For a block of another piece, whose own work is not ours to visit.
    pub fn without_work(&self) -> Self {
        let mut wanted = self.clone();
        for kind in [Kind::GpuWork, Kind::UnifiedMemory] {
            wanted.widths[kind as usize] = 0;
        }
        wanted
    }

    /// A block that cannot be summarised is decoded, so that its damage is counted.
    pub fn has_events_of(&self, entry: &Entry) -> bool {
        match entry.kind {
            BlockKind::Events(_) => {
                entry.summary.as_ref().is_none_or(|summary| summary.kinds & self.records != 0)
            }
            BlockKind::Observed { .. } => self.has_observations,
            BlockKind::Notes | BlockKind::Names { .. } | BlockKind::Trailer => false,
        }
    }
}
