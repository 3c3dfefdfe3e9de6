//! The functions in which the samples fell.

use hashbrown::{HashMap, HashSet};

use super::report::{Aggregator, Report, merge_groups};
use crate::intervals::IntervalSet;
use crate::table::{Cell, Table};
use cutrace_model::Nanos;
use cutrace_model::{Detail, Event, Frame, Kinds, StackId, Trace};

pub const GPU_IDLE: &str = "gpu-idle";

#[derive(Clone, Default)]
struct Samples {
    counts: HashMap<StackId, u64>,
    /// With [`GPU_IDLE`], the first reading collects the GPUs' work, by process.
    work: Option<HashMap<u32, Vec<(Nanos, Nanos)>>>,
    /// By process. One with no work of its own, such as a loader, goes by that of all, which is under `None`.
    busy: Option<HashMap<Option<u32>, IntervalSet>>,
}

pub fn start(arguments: &[String]) -> Box<dyn Report> {
    Box::new(Samples {
        work: arguments.iter().any(|word| word == GPU_IDLE).then(HashMap::new),
        ..Samples::default()
    })
}

impl Samples {
    /// Before the first work and after the last, the GPU is not waiting for anything.
    fn is_counted(&self, process: u32, time: Nanos) -> bool {
        self.busy.as_ref().is_none_or(|busy| {
            let cover = busy.get(&Some(process)).unwrap_or(&busy[&None]);
            cover.hull().is_some_and(|(first, last)| first < time && time < last)
                && cover.within(time, Nanos(time.0 + 1)) == 0
        })
    }
}

impl Aggregator for Samples {
    fn needs(&self, _: &Trace) -> Kinds {
        if self.work.is_some() { Kinds::GPU_WORK } else { Kinds::OTHERS }
    }

    fn observe(&mut self, trace: &Trace, event: &Event) {
        let process = trace.process_of(event.thread).process;
        if let Some(work) = &mut self.work {
            if let (Detail::GpuWork(_), Some(end)) = (&event.detail, event.end) {
                work.entry(process).or_default().push((event.start, end));
            }
        } else if let Detail::Sample { stack, .. } = event.detail {
            let is_counted = self.is_counted(process, event.start);
            *self.counts.entry(stack).or_default() += u64::from(is_counted);
        }
    }

    fn merge(&mut self, other: Self) {
        merge_groups(&mut self.counts, other.counts, |count, more| *count += more);
        if let (Some(work), Some(more)) = (&mut self.work, other.work) {
            merge_groups(work, more, Vec::extend);
        }
    }

    fn needs_another_reading(&mut self) -> bool {
        let Some(work) = self.work.take() else { return false };
        let all = IntervalSet::new(work.values().flatten().copied().collect());
        self.busy = Some(
            work.into_iter()
                .map(|(process, spans)| (Some(process), IntervalSet::new(spans)))
                .chain([(None, all)])
                .collect(),
        );
        true
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let (mut functions, all) = (HashMap::<Frame, [u64; 2]>::new(), self.counts.values().sum::<u64>());
        for (&stack, &count) in self.counts.iter().filter(|entry| *entry.1 > 0) {
            let frames = trace.stacks.get(stack);
            if let Some(&innermost) = frames.first() {
                functions.entry(innermost).or_default()[0] += count;
            }
            // A recursion counts once.
            for &frame in frames.iter().collect::<HashSet<_>>() {
                functions.entry(frame).or_default()[1] += count;
            }
        }
        let mut rows: Vec<_> = functions
            .into_iter()
            .map(|(frame, counts)| {
                (std::cmp::Reverse(counts), trace.names.get(frame.function), trace.names.get(frame.module))
            })
            .collect();
        rows.sort_unstable();
        let rows = rows.into_iter().map(|(counts, function, module)| {
            let figures =
                counts.0.map(|count| [Cell::Decimal(100.0 * count as f64 / all as f64, 1), count.into()]);
            figures
                .into_iter()
                .flatten()
                .chain([module.rsplit('/').next().unwrap_or(module).into(), function.into()])
                .collect()
        });
        Table::new("Self (%),Self Samples,Total (%),Total Samples,Module,Function", rows.collect())
    }
}
