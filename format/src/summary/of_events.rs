//! Summarises a block of one thread's events.

use std::mem::offset_of;

use cutrace_ffi::wire::record::{Annotation, CounterSample, CudaCall, Kind, LibraryCall, OsCall};
use cutrace_ffi::wire::{gpu, vulkan};
use hashbrown::HashMap;

use super::layout::{Bounds, Summary, bit_of};
use super::residue::{Kept, columns_of};
use crate::columns::{self, ALL_FIELDS, Widths};

/// The long records are needed only as far as their ids and clocks.
const WIDTHS: Widths = {
    let mut widths = ALL_FIELDS;
    let of_call = (offset_of!(CudaCall, correlation) / 8 + 1) as u8;
    widths[Kind::DriverCall as usize] = of_call;
    widths[Kind::RuntimeCall as usize] = of_call;
    widths[Kind::NestedDriverCall as usize] = of_call;
    widths[Kind::GpuWork as usize] = (offset_of!(gpu::Work, clock) / 8 + 1) as u8;
    widths
};

/// A push of this block that is still open.
struct Pushed {
    place: u64,
    ticks: u64,
    depth: u32,
    /// Where its fields start in [`Domain::fields`].
    first_field: usize,
}

struct Domain {
    number: u64,
    open: Vec<Pushed>,
    fields: Vec<u64>,
    /// All ranges from before the block that were this deep have been closed.
    floor: u64,
}

impl Domain {
    /// Closes the ranges of this depth or more. Returns whether that may have closed one from before the block.
    #[inline(always)]
    fn close(&mut self, depth: u32) -> bool {
        while let Some(range) = self.open.pop_if(|range| range.depth >= depth) {
            self.fields.truncate(range.first_field);
        }
        let is_lower = u64::from(depth) < self.floor;
        self.floor = self.floor.min(depth.into());
        is_lower
    }

    fn into_open_pushes(mut self) -> impl Iterator<Item = Kept> {
        self.open.into_iter().rev().map(move |Pushed { place, ticks, first_field, .. }| Kept {
            place,
            kind: Kind::Push as u8,
            time: ticks,
            fields: self.fields.split_off(first_field),
        })
    }
}

#[derive(Default)]
struct Scan {
    summary: Summary,
    kept: Vec<Kept>,
    domains: Vec<Domain>,
    /// The start/end ranges of this block that are still open, by their ids.
    started: HashMap<u64, Kept>,
}

pub fn summarise(sections: &[Vec<u8>]) -> Option<Summary> {
    let mut scan = Scan::default();
    columns::decode_some(sections, &WIDTHS, |number, time, fields| {
        if let Some(kind) = Kind::from_number(number.into()) {
            scan.add(kind, time, fields);
        }
        scan.summary.records += 1;
        scan.summary.kinds |= bit_of(number);
    })?;
    let Scan { summary, mut kept, domains, started } = scan;
    kept.extend(domains.into_iter().flat_map(Domain::into_open_pushes).chain(started.into_values()));
    Some(Summary { residue: columns_of(kept), ..summary })
}

/// The correlation id of each piece of GPU work in a block, as far as it can be read.
pub fn work_ids(sections: &[Vec<u8>]) -> Vec<u64> {
    let (mut ids, mut widths, at) = (Vec::new(), [0; 256], offset_of!(gpu::Work, correlation) / 8);
    widths[Kind::GpuWork as usize] = at as u8 + 1;
    columns::decode_some(sections, &widths, |_, _, fields| ids.extend(fields.get(at).filter(|&&id| id != 0)));
    ids
}

fn add_id(ids: &mut [Bounds; 2], id: u64) {
    if id != 0 {
        ids[(id % 2) as usize].add(id, 0);
    }
}

impl Scan {
    #[inline(always)]
    fn domain(&mut self, number: u64) -> &mut Domain {
        let at = self.domains.iter().position(|domain| domain.number == number).unwrap_or_else(|| {
            self.domains.push(Domain { number, open: Vec::new(), fields: Vec::new(), floor: u64::MAX });
            self.domains.len() - 1
        });
        &mut self.domains[at]
    }

    fn add_gpu_time(&mut self, clock: u64, start: u64, length: u64) {
        let all = &mut self.summary.gpu_times;
        let at = all.iter().rposition(|known| known.0 == clock).unwrap_or_else(|| {
            all.push((clock, Bounds::default()));
            all.len() - 1
        });
        all[at].1.add(start, length);
    }

    #[inline(always)]
    fn add(&mut self, kind: Kind, time: u64, fields: &[u64]) {
        let place = self.summary.records;
        let record = || Kept { place, kind: kind as u8, time, fields: fields.to_vec() };
        let field = |at: usize| fields.get(at).copied().unwrap_or(0);
        macro_rules! field {
            ($record:ty, $name:ident) => {
                field(offset_of!($record, $name) / 8)
            };
        }
        let mut length = 0;
        match kind {
            Kind::Push => {
                let (number, depth) = (field!(Annotation, domain), field!(Annotation, depth) as u32);
                let domain = self.domain(number);
                let is_lower = domain.close(depth);
                domain.open.push(Pushed { place, ticks: time, depth, first_field: domain.fields.len() });
                domain.fields.extend(fields.iter().copied());
                // The push may be left out, and must still close what has lost its pop.
                if is_lower {
                    self.kept.push(Kept {
                        place,
                        kind: Kind::PopsLost as u8,
                        time,
                        fields: vec![number, depth.into()],
                    });
                }
            }
            Kind::Pop | Kind::PopsLost => {
                let (domain, depth) = (self.domain(field(0)), field(1) as u32);
                let has_its_push = domain.open.last().is_some_and(|range| range.depth == depth);
                if domain.close(depth) || !has_its_push {
                    self.kept.push(record());
                }
            }
            Kind::RangesAbandoned => {
                self.domains.clear();
                self.kept.push(record());
            }
            Kind::RangeStart => _ = self.started.insert(field!(Annotation, range_id), record()),
            Kind::RangeEnd => {
                if self.started.remove(&field(0)).is_none() {
                    self.kept.push(record());
                }
            }
            Kind::Label | Kind::GraphNode | Kind::UnfinishedCall => self.kept.push(record()),
            Kind::DriverCall | Kind::RuntimeCall | Kind::VulkanCall => {
                add_id(&mut self.summary.call_ids, field!(CudaCall, correlation));
                length = field!(CudaCall, duration);
            }
            Kind::NestedDriverCall => length = field!(CudaCall, duration),
            Kind::OsCall => length = field!(OsCall, duration),
            Kind::LibraryCall => length = field!(LibraryCall, duration),
            Kind::StreamOrder => length = field!(gpu::StreamOrder, duration),
            Kind::Overhead => length = field(0),
            Kind::CounterSample => {
                self.summary.most_age = self.summary.most_age.max(field!(CounterSample, age))
            }
            Kind::GpuWork => {
                add_id(&mut self.summary.work_ids, field!(gpu::Work, correlation));
                return self.add_gpu_time(field!(gpu::Work, clock), time, field!(gpu::Work, duration));
            }
            Kind::UnifiedMemory => {
                return self.add_gpu_time(
                    field!(gpu::UnifiedMemory, clock),
                    time,
                    field!(gpu::UnifiedMemory, duration),
                );
            }
            Kind::DriverOverhead => {
                return self.add_gpu_time(
                    field!(gpu::DriverOverhead, clock),
                    time,
                    field!(gpu::DriverOverhead, duration),
                );
            }
            Kind::VulkanSpan => {
                return self.add_gpu_time(field!(vulkan::Span, clock), time, field!(vulkan::Span, duration));
            }
            Kind::Mark | Kind::MemoryUse | Kind::PoolEvent | Kind::KernelCounter => {}
            // These never reach a file.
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
            | Kind::CallSite => {}
        }
        self.summary.ticks.add(time, length);
    }
}
