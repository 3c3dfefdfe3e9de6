//! Kernels by each NVTX range around their launch calls.
//!
//! A kernel counts once for each range around it, which may be thousands, so those pairs are never listed. A range is
//! a slice of its thread's launches, and a row comes from such slices.

use std::cell::RefCell;
use std::cmp::Reverse;

use hashbrown::HashMap;

use super::caveats::{WithCaveats, without_launch};
use super::gpu_sums::is_kernel;
use super::nesting::{LaunchIndex, LaunchedWork, Range, Ranges, ThreadKey};
use super::report::{Aggregator, Report};
use super::summary::{statistics, statistics_columns};
use crate::distribution::Distribution;
use crate::segment_tree::{Join, SegmentTree};
use crate::slice_index::{Slice, SliceIndex};
use crate::spelling::{KernelName, KernelNamer, RangeName};
use crate::table::{Cell, Rows, Table};
use crate::texts::sort_by_key_and_text;
use cutrace_model::{Event, Trace};

#[derive(Clone)]
struct KernelsByRange {
    namer: KernelNamer,
    ranges: Ranges,
    kernels: LaunchedWork<(KernelName, u64)>,
}

pub fn start(arguments: &[String]) -> Box<dyn Report> {
    let report = KernelsByRange {
        namer: KernelNamer::new(arguments),
        ranges: Ranges::new(arguments),
        kernels: LaunchedWork::default(),
    };
    WithCaveats::boxed(is_kernel, report)
}

impl Aggregator for KernelsByRange {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        self.ranges.observe(trace, event);
        if let Some((work, nanos)) = event.gpu_work().zip(event.duration())
            && let Some(name) = self.namer.name(trace, work)
        {
            self.kernels.add(trace, work.launch, (name, nanos));
        }
    }

    fn merge(&mut self, other: Self) {
        self.ranges.merge(other.ranges);
        self.kernels.merge(other.kernels);
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let remarks = self
            .ranges
            .left_out
            .remarks()
            .into_iter()
            .chain(without_launch(self.kernels.without_launch, "kernel"));
        let (kernels, launches) = self.kernels.arrange();
        let rows = rows(trace, groups(trace, self.ranges.all, launches), Kernels::new(kernels));
        let columns = format!(
            "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),{},Kernel Name",
            statistics_columns("", "ns")
        );
        Table::new(&columns, rows).remarking(remarks)
    }
}

/// The ranges of one name on one thread.
struct Group {
    name: RangeName,
    thread: ThreadKey,
    instances: u64,
    /// The places of the kernels that were launched inside them.
    launched: Vec<Slice>,
}

/// The groups that launched any kernel, in the order of the table.
fn groups(trace: &Trace, mut ranges: Vec<Range>, launches: LaunchIndex) -> Vec<Group> {
    ranges.sort_unstable_by_key(|range| (range.name.style(), range.thread, range.name));
    let group = |ranges: &[Range]| Group {
        name: ranges[0].name,
        thread: ranges[0].thread,
        instances: ranges.len() as u64,
        launched: Slice::disjoint(ranges.iter().flat_map(|range| launches.inside(range))),
    };
    let alike = ranges.chunk_by(|one, next| (one.name, one.thread) == (next.name, next.thread));
    let mut groups: Vec<Group> = alike.map(group).filter(|group| !group.launched.is_empty()).collect();
    sort_by_key_and_text(&mut groups, |_| (), |group| group.name.text(trace));
    groups
}

/// There may be a row for each range name with each kernel name, so only one group's rows exist at a time.
fn rows(trace: &Trace, groups: Vec<Group>, kernels: Kernels) -> Rows<'_> {
    let mut first_rows = vec![0];
    for group in &groups {
        first_rows.push(first_rows[first_rows.len() - 1] + kernels.by_name(&group.launched).len());
    }
    let current = RefCell::new((None, Vec::new()));
    Rows::made_on_demand(first_rows[groups.len()], move |row| {
        let at = first_rows.partition_point(|&first| first <= row) - 1;
        let Group { name, thread, instances, launched } = &groups[at];
        let (current_group, of_group) = &mut *current.borrow_mut();
        if current_group.replace(at) != Some(at) {
            *of_group = kernels.distributions(trace, launched);
        }
        let (kernel, times) = &of_group[row - first_rows[at]];
        let whose = [name.text(trace).into(), name.style().into(), Cell::id(thread.0), Cell::id(thread.2)];
        let counts = [*instances, times.count, times.total].map(Cell::from);
        whose.into_iter().chain(counts).chain(statistics(times)).chain([kernel.text(trace).into()]).collect()
    })
}

/// The place after the last earlier kernel of the same name, or 0. A slice that starts there or later has no earlier
/// kernel of that name.
#[derive(Clone, Copy)]
struct FirstFrom(u32);

impl Join for FirstFrom {
    const NONE: Self = Self(u32::MAX);

    fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

/// The launched kernels, in a second order that keeps those of one name together.
struct Kernels {
    /// The names, by their numbers.
    names: Vec<KernelName>,
    /// The second order: the number of each one's name, and its place in the order of launch.
    sorted: Vec<(u32, u32)>,
    /// In the second order.
    durations: SliceIndex,
    /// In the order of launch: each one's place in the second order.
    sorted_places: Vec<u32>,
    /// In the order of launch.
    first_from: SegmentTree<FirstFrom>,
}

impl Kernels {
    fn new(launched: Vec<(KernelName, u64)>) -> Self {
        let (mut names, mut numbers, mut sorted) =
            (Vec::new(), HashMap::new(), Vec::with_capacity(launched.len()));
        let first_from = SegmentTree::new(launched.iter().enumerate().map(|(at, &(name, _))| {
            let (number, after_last) = numbers.entry(name).or_insert_with(|| {
                names.push(name);
                (names.len() as u32 - 1, 0)
            });
            sorted.push((*number, at as u32));
            FirstFrom(std::mem::replace(after_last, at as u32 + 1))
        }));
        sorted.sort_unstable();
        let mut sorted_places = vec![0; sorted.len()];
        for (place, &(_, at)) in (0..).zip(&sorted) {
            sorted_places[at as usize] = place;
        }
        let durations = SliceIndex::new(sorted.iter().map(|&(_, at)| launched[at as usize].1).collect());
        Self { names, sorted, durations, sorted_places, first_from }
    }

    /// Turns slices of the order of launch into those of the second order, by the number of their name. It visits only
    /// the first kernel of each name in a slice.
    fn by_name(&self, launched: &[Slice]) -> HashMap<u32, Vec<Slice>> {
        let mut by_name: HashMap<u32, Vec<Slice>> = HashMap::new();
        for Slice { places, times } in launched {
            let next = |from| {
                let first =
                    self.first_from.position(from, |first_from| first_from.0 as usize <= places.start);
                first.filter(|&at| at < places.end)
            };
            for at in std::iter::successors(next(places.start), |at| next(at + 1)) {
                let start = self.sorted_places[at] as usize;
                let (name, at_most) = (self.sorted[start].0, self.sorted.len().min(start + places.len()));
                let len =
                    self.sorted[start..at_most].partition_point(|&kernel| kernel < (name, places.end as u32));
                by_name.entry(name).or_default().push(Slice { places: start..start + len, times: *times });
            }
        }
        by_name
    }

    /// The times of each kernel in the slices, in the order of the table.
    fn distributions(&self, trace: &Trace, launched: &[Slice]) -> Vec<(KernelName, Distribution)> {
        let describe = |(name, slices): (u32, Vec<Slice>)| {
            (self.names[name as usize], self.durations.distribution(&slices))
        };
        let mut all: Vec<_> = self.by_name(launched).into_iter().map(describe).collect();
        sort_by_key_and_text(&mut all, |(_, times)| Reverse(times.total), |(name, _)| name.text(trace));
        all
    }
}
