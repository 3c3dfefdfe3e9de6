//! What the slowest steps did that a typical one did not.

use serde::Serialize;

use super::Site;
use super::idle::Explainer;
use super::profile::{Difference, Profile};
use crate::steps::{Step, Steps};
use cutrace_model::Trace;
use cutrace_text::{counted, duration};

const SHOWN: usize = 5;
const COMPARED: usize = 100;

#[derive(Serialize)]
pub struct StepReport {
    pub marker: String,
    /// It may be only a layer of a step.
    pub is_repeat: bool,
    #[serde(skip)]
    pub are_frames: bool,
    /// These counts are those of one process: the one with the most.
    pub count: usize,
    pub warm_ups_left_out: usize,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// How many took over one and a half times the median, and by how much in all, in the process where that is most.
    pub slow_count: usize,
    pub slow_excess_ns: u64,
    pub slowest: Vec<SlowStep>,
    /// The largest first.
    pub differences: Vec<Difference>,
}

#[derive(Serialize)]
pub struct SlowStep {
    /// From 0, in its process.
    pub index: usize,
    pub pid: u32,
    pub start_ns: i64,
    pub time_ns: u64,
    #[serde(skip)]
    pub(super) site: Site,
}

pub fn report(explainer: &Explainer, steps: &Steps) -> StepReport {
    let (trace, median) = (explainer.timeline.trace, steps.percentile(50));
    let [slow, others] = ranked(steps);
    let slowest: Vec<&Step> = slow.iter().take(COMPARED).map(|step| step.1).collect();
    let mut typical: Vec<&Step> = others.iter().map(|step| step.1).collect();
    typical.sort_by_key(|step| step.nanos().abs_diff(median));
    typical.truncate(COMPARED.min(typical.len().div_ceil(2)));

    let [of_slow, of_typical] = [slowest, typical].map(|steps| {
        Profile::of(
            explainer,
            steps.into_iter().map(|step| (step.process, step.thread, step.start, step.end)),
        )
    });
    StepReport { differences: of_slow.beyond(&of_typical, trace), ..StepReport::new(trace, steps) }
}

/// The slow ones and the others, the longest first, each with its place in its process.
fn ranked(steps: &Steps) -> [Vec<(usize, &Step)>; 2] {
    let mut numbered: Vec<_> = steps.by_process().flat_map(|steps| steps.iter().enumerate()).collect();
    numbered.sort_by_key(|(_, step)| std::cmp::Reverse(step.nanos()));
    let others = numbered.split_off(numbered.partition_point(|(_, step)| steps.is_slow(step)));
    [numbered, others]
}

impl StepReport {
    /// A report without its differences.
    pub(super) fn new(trace: &Trace, steps: &Steps) -> Self {
        let ([slow, _], median) = (ranked(steps), steps.percentile(50));
        let pid_of = |step: &Step| {
            trace.images.iter().find(|image| image.process == step.process).map_or(0, |image| image.pid)
        };
        let of_process = |own: &[Step]| {
            let slow = own.iter().filter(|step| steps.is_slow(step));
            (slow.clone().fold(0u64, |all, step| all.saturating_add(step.nanos() - median)), slow.count())
        };
        let worst = steps.by_process().map(of_process).max().unwrap_or_default();
        Self {
            marker: steps.marker.to_string(),
            is_repeat: steps.is_repeat,
            are_frames: steps.are_frames(),
            count: steps.count(),
            warm_ups_left_out: steps.warm_ups.div_ceil(steps.by_process().count()),
            p50_ns: median,
            p99_ns: steps.percentile(99),
            max_ns: steps.percentile(100),
            slow_count: worst.1,
            slow_excess_ns: worst.0,
            slowest: slow
                .iter()
                .take(SHOWN)
                .map(|&(index, step)| SlowStep {
                    index,
                    pid: pid_of(step),
                    start_ns: step.start.0,
                    time_ns: step.nanos(),
                    site: Site::of_process(step.process, step.thread),
                })
                .collect(),
            differences: Vec::new(),
        }
    }

    pub fn noun(&self) -> &'static str {
        if self.are_frames {
            "frame"
        } else if self.is_repeat {
            "repeat"
        } else {
            "step"
        }
    }

    /// What the slow steps did, in sentences. There are none if no step was slow, or for frames, whose stutters say it better.
    pub fn evidence(&self) -> Vec<String> {
        let Some(slowest) = self.slowest.first().filter(|_| !self.are_frames) else { return Vec::new() };
        let noun = self.noun();
        let (count, at) = (counted(self.slow_count, noun), duration(slowest.start_ns));
        let first = format!(
            "{count} took over 1.5 times the median. The slowest was {noun} {} of process {}, at {at}.",
            slowest.index, slowest.pid
        );
        [first]
            .into_iter()
            .chain(self.differences.iter().map(|more| {
                format!("A slow {noun} spent {} more {}.", duration(more.time_ns as i64), more.what)
            }))
            .collect()
    }
}
