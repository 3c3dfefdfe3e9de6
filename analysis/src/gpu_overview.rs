//! What ran on each GPU, how it was timed, and how far those times can be trusted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::distribution::{Distribution, end_first_reading};
use super::reports::report::add_each;
use super::table::{Cell, Table};
use cutrace_model::{Detail, Event, GpuId, Kinds, Operation, Selection, Timing, Trace};
use cutrace_text::{counted, duration};

#[derive(Default)]
struct Tally {
    /// Kernels, copies and memsets, whole graphs, and command buffers.
    counts: [u64; 4],
    nanos: u64,
    bounds: Distribution,
}

/// The work on one GPU that one source timed. Users' scripts read the names of these fields.
#[derive(Serialize)]
pub struct GpuRow {
    gpu: u32,
    name: String,
    timing: &'static str,
    kernels: u64,
    copies: u64,
    graphs: u64,
    command_buffers: u64,
    work_ns: u64,
    median_error_ns: Option<u64>,
    max_error_ns: Option<u64>,
}

#[derive(Default)]
pub struct GpuOverview {
    tallies: BTreeMap<(GpuId, Timing), Tally>,
    without_launch: u64,
    early: u64,
    earliest_by: u64,
}

impl GpuOverview {
    pub fn observe(&mut self, event: &Event) {
        let Detail::GpuWork(work) = &event.detail else { return };
        let tally = self.tallies.entry((work.gpu, work.timing)).or_default();
        tally.counts[match work.operation {
            Operation::Kernel(_) => 0,
            Operation::Copy(_) | Operation::Memset { .. } => 1,
            Operation::Graph => 2,
            Operation::CommandBuffer { .. } => 3,
        }] += 1;
        tally.nanos = tally.nanos.saturating_add(event.duration().unwrap_or(0));
        if let Some(bound) = work.error_bound {
            tally.bounds.add(bound);
        }
        match work.launch.map(|launch| launch.start.since(event.start)) {
            None => self.without_launch += u64::from(work.migration().is_none()),
            Some(0) => {}
            Some(lead) => (self.early, self.earliest_by) = (self.early + 1, self.earliest_by.max(lead)),
        }
    }

    /// Adds what was seen of other events in the first reading.
    pub fn merge(&mut self, other: Self) {
        for (key, more) in other.tallies {
            let own = self.tallies.entry(key).or_default();
            add_each(&mut own.counts, more.counts);
            own.nanos = own.nanos.saturating_add(more.nanos);
            own.bounds.merge(more.bounds);
        }
        self.without_launch += other.without_launch;
        (self.early, self.earliest_by) = (self.early + other.early, self.earliest_by.max(other.earliest_by));
    }

    /// Call after the first reading.
    pub fn find_medians(&mut self, trace: &Trace) {
        if !end_first_reading(self.tallies.values_mut().map(|tally| &mut tally.bounds)) {
            return;
        }
        let bounds =
            BTreeMap::from_iter(self.tallies.iter().map(|(&key, tally)| (key, tally.bounds.clone())));
        let (mut shares, works) = (vec![bounds; crate::threads_for(trace)], Selection::of(Kinds::GPU_WORK));
        trace.read_unordered(&Selection { needs_launches: false, ..works }, &mut shares, |share, event| {
            if let Detail::GpuWork(work) = &event.detail
                && let (Some(bound), Some(bounds)) =
                    (work.error_bound, share.get_mut(&(work.gpu, work.timing)))
            {
                bounds.add_again(bound);
            }
        });
        for share in shares {
            for (tally, bounds) in self.tallies.values_mut().zip(share.into_values()) {
                tally.bounds.merge_again(bounds);
            }
        }
    }

    pub fn rows(&self, trace: &Trace) -> Vec<GpuRow> {
        let row = |(&(gpu, timing), Tally { counts, nanos, bounds }): (&(GpuId, Timing), &Tally)| {
            let ([kernels, copies, graphs, command_buffers], has_bounds) = (*counts, bounds.count > 0);
            GpuRow {
                gpu: gpu.0,
                name: trace.gpus.get(gpu).shown_name().into(),
                timing: timing.name(),
                kernels,
                copies,
                graphs,
                command_buffers,
                work_ns: *nanos,
                median_error_ns: has_bounds.then(|| bounds.median() as u64),
                max_error_ns: has_bounds.then_some(bounds.max),
            }
        };
        self.tallies.iter().map(row).collect()
    }

    pub fn table(&self, trace: &Trace) -> Table<'static> {
        // The columns of an interface that ran nothing are left out.
        let has_vulkan = self.tallies.keys().any(|&(_, timing)| timing == Timing::Timestamps);
        let has_cuda = !has_vulkan || self.tallies.keys().any(|&(_, timing)| timing != Timing::Timestamps);
        let shown = if has_cuda { 0 } else { 3 }..if has_vulkan { 4 } else { 3 };
        let titles = ["Kernels", "Copies", "Graphs", "Command buffers"][shown.clone()].join(",");
        let columns = format!("GPU,Name,Timing,{titles},Work time,Error (median),Error (at most)");
        let cells = |row: GpuRow| {
            let bound = |nanos: Option<u64>| {
                nanos.map_or("unknown".into(), |nanos| {
                    format!("±{}", duration(nanos.min(i64::MAX as u64) as i64))
                })
            };
            let who = [u64::from(row.gpu).into(), row.name.into(), row.timing.into()];
            let counts = [row.kernels, row.copies, row.graphs, row.command_buffers].map(Cell::from);
            let times = [duration(row.work_ns as i64), bound(row.median_error_ns), bound(row.max_error_ns)];
            [&who[..], &counts[shown.clone()], &times.map(Cell::Text)].concat()
        };
        let mut remarks = Vec::new();
        if self.tallies.keys().any(|&(_, timing)| timing == Timing::Cupti) {
            remarks.push(
                "With cupti, the error leaves out that of CUPTI's own reading of the device's clock.".into(),
            );
        }
        if self.early > 0 {
            let (count, lead) = (counted(self.early, "operation"), duration(self.earliest_by as i64));
            remarks.push(format!(
                "Before their launch calls: the starts of {count}, by up to {lead}. They have not been moved."
            ));
        }
        if self.without_launch > 0 {
            remarks.push(format!(
                "With no launch call in the trace: {}.",
                counted(self.without_launch, "operation")
            ));
        }
        Table::new(&columns, self.rows(trace).into_iter().map(cells).collect()).remarking(remarks)
    }
}
