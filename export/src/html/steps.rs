//! The chart of steps or frames.

use std::collections::BTreeMap;

use cutrace_analysis::steps::{Step, Steps};
use cutrace_analysis::timeline::Timeline;

const MOST_BARS: usize = 400;
/// Only the slowest have a mark, so that the marks do not run together.
const MOST_MARKS: usize = 10;

pub struct StepChart {
    pub bars: Vec<StepBar>,
    /// A bar is the longest of this many in a row, on any process.
    pub steps_in_a_bar: usize,
    /// The number of the first step or frame.
    pub first_number: usize,
    pub last_index: usize,
    pub median_percent: f64,
}

pub struct StepBar {
    pub index: usize,
    pub step: Step,
    /// Its height, as a percentage of the longest step.
    pub percent: f64,
    pub is_slow: bool,
    pub is_marked: bool,
}

impl StepChart {
    pub fn new(timeline: &Timeline, steps: &Steps) -> Self {
        let count = steps.by_process().map(<[Step]>::len).max().unwrap_or(1);
        let steps_in_a_bar = count.div_ceil(MOST_BARS);
        let mut longest = BTreeMap::<usize, (usize, Step)>::new();
        for (index, &step) in steps.by_process().flat_map(|steps| steps.iter().enumerate()) {
            let known = longest.entry(index / steps_in_a_bar).or_insert((index, step));
            *known = std::cmp::max_by_key((index, step), *known, |(_, step)| step.nanos());
        }
        let mut lengths: Vec<u64> = longest.values().map(|(_, step)| step.nanos()).collect();
        lengths.sort_unstable();
        let percent = |nanos: u64| 100.0 * nanos as f64 / steps.percentile(100).max(1) as f64;
        let bar = |(index, step): (usize, Step)| {
            let frame = timeline
                .frame_loop_of(step.process)
                .filter(|_| steps.are_frames())
                .and_then(|found| found.frame_at(step.start));
            let is_slow = frame.map_or(steps.is_slow(&step), |frame| frame.is_stutter());
            let is_marked = is_slow && step.nanos() >= lengths[lengths.len().saturating_sub(MOST_MARKS)];
            StepBar { index, step, percent: percent(step.nanos()), is_slow, is_marked }
        };
        let first_frame =
            timeline.frame_loops.first().filter(|_| steps.are_frames()).map(|found| found.frames[0]);
        Self {
            first_number: first_frame.map_or(0, |frame| frame.number as usize),
            bars: longest.into_values().map(bar).collect(),
            steps_in_a_bar,
            last_index: count - 1,
            median_percent: percent(steps.percentile(50)),
        }
    }
}
