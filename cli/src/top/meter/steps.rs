//! Counts each step once, in the first update that knows its end.

use std::collections::{BTreeMap, HashMap};

use cutrace_analysis::diagnosis::words::cut_to_size;
use cutrace_analysis::steps::{Step, Steps};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Nanos, Trace};

use super::recent_ranges::RecentRanges;
use crate::top::update::{Process, StepTimes};

/// Past this many threads, those whose last steps are oldest are forgotten.
const MOST_THREADS: usize = 4096;

/// Times are on the system's clock.
pub struct StepMeter {
    /// The range that the user has said marks a step.
    name: Option<String>,
    recent_ranges: RecentRanges,
    /// By pid and tid: the end of the last step that was counted.
    counted_until: HashMap<(u32, u32), i64>,
    /// No step that ended before this is counted.
    counted_from: i64,
}

impl StepMeter {
    pub fn new(name: Option<String>, counted_from: i64) -> Self {
        Self { name, recent_ranges: RecentRanges::default(), counted_until: HashMap::new(), counted_from }
    }

    /// After time that was not seen, the ranges from before it would make one long step of that time.
    pub fn forget_ranges(&mut self) {
        self.recent_ranges = RecentRanges::default();
    }

    pub fn find(&mut self, timeline: &mut Timeline) -> Option<Steps> {
        let (start, earliest) = (timeline.start, self.recent_ranges.exchange_with(timeline));
        (timeline.start, timeline.step_name) = (earliest, self.name.clone());
        let steps = Steps::find(timeline);
        timeline.start = start;
        steps
    }

    /// The steps that ended by `until` and have not been counted.
    pub fn count(&mut self, trace: &Trace, steps: &Steps, until: Nanos) -> Vec<StepTimes> {
        let (images, origin) = (trace.processes(), trace.system_clock_nanos as i64);
        let mut by_process = BTreeMap::<Process, Vec<u64>>::new();
        for own in steps.by_process() {
            let process = Process::of(images[&own[0].process]);
            let mut times = Vec::new();
            for step in own.iter().filter(|step| step.end <= until) {
                let (start, end) = (origin + step.start.0, origin + step.end.0);
                let key = (process.pid, tid_of(trace, step));
                let last_end = self.counted_until.get(&key).copied();
                // The middle tells, since two excerpts may differ a little about either end.
                if end > self.counted_from && last_end.is_none_or(|last_end| start.midpoint(end) > last_end) {
                    // The work of the step before may no longer be in the excerpt, to hold this one's start back.
                    times.push(end.abs_diff(last_end.map_or(start, |last_end| start.max(last_end))));
                    self.counted_until.insert(key, end);
                }
            }
            if !times.is_empty() {
                by_process.entry(process).or_default().extend(times);
            }
        }
        self.forget_the_oldest();
        by_process.into_iter().map(|(process, times)| step_times(process, steps, times)).collect()
    }

    fn forget_the_oldest(&mut self) {
        if self.counted_until.len() > MOST_THREADS {
            let mut ends: Vec<i64> = self.counted_until.values().copied().collect();
            let surplus = ends.len() - MOST_THREADS;
            self.counted_from = *ends.select_nth_unstable(surplus - 1).1;
            self.counted_until.retain(|_, end| *end > self.counted_from);
        }
    }
}

/// Steps that were found on the GPU belong to their whole process, and have 0.
fn tid_of(trace: &Trace, step: &Step) -> u32 {
    step.thread.filter(|_| !step.is_on_gpu).map_or(0, |thread| trace.thread(thread).tid)
}

fn step_times(process: Process, steps: &Steps, mut all_ns: Vec<u64>) -> StepTimes {
    all_ns.sort_unstable();
    let count = all_ns.len();
    StepTimes {
        process,
        marker: cut_to_size(steps.marker.to_string()),
        is_guess: steps.is_repeat,
        count,
        mean_ns: all_ns.iter().sum::<u64>() / count as u64,
        median_ns: all_ns[(count - 1) / 2],
        max_ns: all_ns[count - 1],
        all_ns,
    }
}
