//! NVTX ranges projected onto the GPU: from the first start to the last end of the work that each launched.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::caveats::{WithCaveats, without_launch};
use super::nesting::{LaunchedWork, Ranges};
use super::report::{Aggregator, Report, add_each};
use super::summary::{statistics, statistics_columns};
use crate::distribution::Distribution;
use crate::segment_tree::{Join, SegmentTree};
use crate::table::{Cell, Rows, Table};
use crate::texts::sort_by_key_and_text;
use cutrace_model::Nanos;
use cutrace_model::{Event, Trace};

const TRACE_COLUMNS: &str = "Name,Projected Start (ns),Projected Duration (ns),Orig Start (ns),Orig Duration (ns),Style,PID,TID,\
    NumGPUOps,Lvl,NumChild,RangeId,ParentId,RangeStack";

/// The tree of hulls has a leaf for this many operations, which keeps it small.
const CHUNK: usize = 16;

/// The first start and the last end of some work.
#[derive(Clone, Copy)]
struct Hull(Nanos, Nanos);

impl Join for Hull {
    const NONE: Self = Self(Nanos(i64::MAX), Nanos(i64::MIN));

    fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

fn hull_of(work: &[Hull]) -> Hull {
    work.iter().copied().fold(Hull::NONE, Hull::join)
}

struct Projected {
    /// Its place among the ranges.
    at: usize,
    start: Nanos,
    nanos: u64,
    operations: u64,
}

#[derive(Clone)]
struct Projection {
    ranges: Ranges,
    work: LaunchedWork<Hull>,
    tabulate: for<'a> fn(&'a Trace, Ranges, Vec<Projected>) -> Table<'a>,
}

pub fn summary(arguments: &[String]) -> Box<dyn Report> {
    WithCaveats::boxed(
        |_| true,
        Projection { ranges: Ranges::new(arguments), work: LaunchedWork::default(), tabulate: by_name },
    )
}

pub fn each(arguments: &[String]) -> Box<dyn Report> {
    WithCaveats::boxed(
        |_| true,
        Projection { ranges: Ranges::new(arguments), work: LaunchedWork::default(), tabulate: by_start },
    )
}

impl Aggregator for Projection {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        self.ranges.observe(trace, event);
        if let Some((work, end)) = event.gpu_work().filter(|work| work.migration().is_none()).zip(event.end) {
            self.work.add(trace, work.launch, Hull(event.start, end));
        }
    }

    fn merge(&mut self, other: Self) {
        self.ranges.merge(other.ranges);
        self.work.merge(other.work);
    }

    fn table(mut self, trace: &Trace) -> Table<'_> {
        self.ranges.nest();
        let remarks = self
            .ranges
            .left_out
            .remarks()
            .into_iter()
            .chain(without_launch(self.work.without_launch, "operation"));
        let (work, launches) = self.work.arrange();
        let chunks = SegmentTree::new(work.chunks(CHUNK).map(hull_of));
        let hull_in = |places: std::ops::Range<usize>| {
            let whole = places.start.div_ceil(CHUNK)..places.end / CHUNK;
            if whole.is_empty() {
                return hull_of(&work[places]);
            }
            let (before, after) = (places.start..whole.start * CHUNK, whole.end * CHUNK..places.end);
            chunks.part(whole).join(hull_of(&work[before])).join(hull_of(&work[after]))
        };
        let project = |(at, range)| {
            let parts = launches.inside(range).map(|places| (places.len() as u64, hull_in(places)));
            let (operations, Hull(start, end)) =
                parts.reduce(|all, one| (all.0 + one.0, all.1.join(one.1)))?;
            Some(Projected { at, start, nanos: end.since(start), operations })
        };
        let projected = self.ranges.all.iter().enumerate().filter_map(project).collect();
        (self.tabulate)(trace, self.ranges, projected).remarking(remarks)
    }
}

fn by_name(trace: &Trace, ranges: Ranges, projected: Vec<Projected>) -> Table<'_> {
    let mut groups: HashMap<_, (Vec<u64>, [u64; 4])> = HashMap::new();
    for Projected { at, nanos, operations, .. } in projected {
        let range = &ranges.all[at];
        let (times, totals) = groups.entry(range.name).or_default();
        times.push(nanos);
        let own = [range.end.since(range.start), operations, range.level.into(), range.children.into()];
        add_each(totals, own);
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(name, (times, totals))| (name, Distribution::of(times), totals)).collect();
    groups.sort_by_key(|(name, ..)| name.style());
    sort_by_key_and_text(&mut groups, |(_, times, _)| Reverse(times.total), |(name, ..)| name.text(trace));
    let rows = Rows::of(groups, |(name, times, [range_nanos, operations, levels, children])| {
        let first = [
            name.text(trace).into(),
            name.style().into(),
            times.total.into(),
            (*range_nanos).into(),
            times.count.into(),
        ];
        let averages =
            [operations, levels, children].map(|&total| Cell::Decimal(total as f64 / times.count as f64, 1));
        [&first[..], &statistics(times), &[(*operations).into()], &averages].concat()
    });
    let columns = format!(
        "Range,Style,Total Proj Time (ns),Total Range Time (ns),Range Instances,{},Total GPU Ops,Avg GPU Ops,Avg Range Lvl,Avg Num Child",
        statistics_columns("Proj ", "ns")
    );
    Table::new(&columns, rows)
}

fn by_start(trace: &Trace, ranges: Ranges, mut projected: Vec<Projected>) -> Table<'_> {
    projected.sort_by_key(|projected| (projected.start, Reverse(projected.nanos)));
    let too_deep = ranges.too_deep(projected.iter().map(|projected| projected.at));
    let rows = Rows::of(projected, move |&Projected { at, start, nanos, operations }| {
        let range = &ranges.all[at];
        vec![
            range.name.text(trace).into(),
            start.into(),
            nanos.into(),
            range.start.into(),
            range.end.since(range.start).into(),
            range.name.style().into(),
            Cell::id(range.thread.0),
            Cell::id(range.thread.2),
            operations.into(),
            u64::from(range.level).into(),
            u64::from(range.children).into(),
            Cell::Id(at as u64 + 1),
            range.parent.map(|parent| Cell::id(parent + 1)).into(),
            ranges.stack(at).into(),
        ]
    });
    Table::new(TRACE_COLUMNS, rows).remarking(too_deep)
}
