//! The first reading of a trace: what a timeline must know of all of it, and where its GPU work lies in time.

use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::read::Reader;
use super::trace_summary::TraceSummary;
use super::{Timeline, extent};
use cutrace_model::{Detail, Event, Filter, Flat, GpuId, Kinds, Nanos, Selection, Trace};

pub const BINS: usize = 1 << 16;

pub struct Survey<'a> {
    pub trace: &'a Trace,
    pub filter: Option<&'a Filter>,
    pub time: (Nanos, Nanos),
    /// A bin is 2 to this power nanoseconds.
    width: u32,
    /// The works that start in each bin of the time, and in all of them.
    bins: Vec<u64>,
    pub works: u64,
    /// torch.profiler has many operators for each kernel, so those count as works too.
    counts_host_events: bool,
    has_work_without_clock: bool,
    overall: TraceSummary,
    gpu_hulls: HashMap<GpuId, (Nanos, Nanos)>,
}

impl<'a> Survey<'a> {
    pub fn new(trace: &'a Trace, filter: Option<&'a Filter>) -> Self {
        Self::of_time(trace, filter, extent::chosen(trace, filter))
    }

    fn of_time(trace: &'a Trace, filter: Option<&'a Filter>, time: (Nanos, Nanos)) -> Self {
        Self {
            trace,
            filter,
            time,
            width: (time.1.since(time.0) / BINS as u64 + 1).next_power_of_two().ilog2(),
            bins: vec![0; BINS],
            works: 0,
            counts_host_events: trace.is_from_torch_profiler(),
            has_work_without_clock: false,
            overall: TraceSummary::default(),
            gpu_hulls: HashMap::new(),
        }
    }

    /// Reads as little of a trace that can seek as will do. The calls of CUDA are left to the parts.
    pub fn read(trace: &'a Trace, filter: Option<&'a Filter>) -> Self {
        let time = extent::chosen(trace, filter);
        let is_whole = time == (trace.start, trace.duration);
        let read = |selection: Selection| {
            let mut shares =
                Vec::from_iter((0..crate::threads_for(trace)).map(|_| Self::of_time(trace, filter, time)));
            trace.read_unordered(&selection, &mut shares, Self::add);
            shares.into_iter().reduce(Self::merge).expect("there is at least one thread")
        };
        let of_the_whole = Kinds::LIBRARY_CALLS.and(Kinds::MEMORY);
        let kinds =
            if trace.is_from_torch_profiler() { Kinds::ALL } else { Kinds::GPU_WORK.and(Kinds::OTHERS) };
        let inside = |needs_launches| {
            let time = (!is_whole).then_some(time.0..=time.1);
            Selection { time, needs_launches, ..Selection::of(kinds.without(of_the_whole)) }
        };
        let mut survey = read(inside(false));
        // Such work has its place in time from its launch, which only a reading by time gives unasked.
        if survey.has_work_without_clock && is_whole {
            survey = read(inside(true));
        }
        survey = survey.merge(read(Selection::of(of_the_whole)));
        let _ = trace.read(&Selection::of(Kinds::OS_CALLS), |event| {
            survey.overall.observe(trace, event);
            stop_if(survey.overall.has_results)
        });
        if !is_whole {
            survey.look_for_work_in((Nanos(i64::MIN), time.0), |hull| hull.0 < time.0);
            survey.look_for_work_in((time.1, Nanos(i64::MAX)), |hull| hull.1 > time.1);
        }
        survey
    }

    /// Widens the hulls until that of each used GPU `is_wide`, or the time is read.
    fn look_for_work_in(&mut self, (start, end): (Nanos, Nanos), is_wide: impl Fn(&(Nanos, Nanos)) -> bool) {
        let selection = Selection { time: Some(start..=end), ..Selection::of(Kinds::GPU_WORK) };
        let _ = self.trace.read(&selection, |event| {
            if let Some(work) = event.gpu_work().filter(|work| self.overall.used_gpus.contains(&work.gpu)) {
                self.add_to_hull(work.gpu, (event.start, event.end.unwrap_or(event.start)));
            }
            stop_if(self.overall.used_gpus.iter().all(|gpu| is_wide(&self.gpu_hulls[gpu])))
        });
    }

    fn merge(mut self, other: Self) -> Self {
        for (bin, more) in self.bins.iter_mut().zip(other.bins) {
            *bin += more;
        }
        self.works += other.works;
        self.has_work_without_clock |= other.has_work_without_clock;
        self.overall.merge(other.overall);
        for (gpu, hull) in other.gpu_hulls {
            self.add_to_hull(gpu, hull);
        }
        self
    }

    #[inline]
    fn add_to_hull(&mut self, gpu: GpuId, (start, end): (Nanos, Nanos)) {
        let hull = self.gpu_hulls.entry(gpu).or_insert((start, end));
        *hull = (hull.0.min(start), hull.1.max(end));
    }

    pub fn bin_of(&self, time: Nanos) -> usize {
        (time.min(self.time.1).since(self.time.0) >> self.width) as usize
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        let start = event.start;
        self.overall.observe(self.trace, event);
        let is_a_work = if let Some(work) =
            event.gpu_work().filter(|work| self.filter.is_none_or(|filter| filter.has_gpu(work.gpu)))
        {
            let end = event.end.unwrap_or(start);
            self.add_to_hull(work.gpu, (start, end));
            self.has_work_without_clock |= work.error_bound.is_none();
            let is_inside = end >= self.time.0 && start <= self.time.1;
            if is_inside
                && self
                    .filter
                    .is_none_or(|filter| filter.has_process(self.trace.process_of(event.thread).process))
            {
                self.overall.used_gpus.insert(work.gpu);
            }
            is_inside
        } else {
            (self.counts_host_events || matches!(event.detail, Detail::Flat(Flat::VulkanSpan(_))))
                && (self.time.0..=self.time.1).contains(&start)
        };
        if is_a_work {
            let bin = self.bin_of(start);
            self.works += 1;
            self.bins[bin] += 1;
        }
    }

    /// Cuts the time into parts, in order, with about the same work in each.
    pub fn parts(&self, most_works: u64) -> Vec<(Nanos, Nanos)> {
        let share = self.works.div_ceil(self.works.div_ceil(most_works).max(1));
        let (mut cuts, mut before) = (vec![self.time.0], 0);
        for (index, &works) in (0u64..).zip(&self.bins).filter(|(_, works)| **works > 0) {
            if before >= share * cuts.len() as u64 {
                cuts.push(Nanos(self.time.0.0.saturating_add_unsigned(index << self.width)));
            }
            before += works;
        }
        cuts.push(self.time.1);
        cuts.windows(2).map(|time| (time[0], time[1])).collect()
    }

    /// `reader` must have had the events of its time, but need not have had the GPU work outside that.
    pub fn finish(&self, mut reader: Reader<'a>) -> Timeline<'a> {
        for (&gpu, &hull) in &self.gpu_hulls {
            reader.note_work_during(gpu, hull);
        }
        reader.finish(&self.overall)
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
