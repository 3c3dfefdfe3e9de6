//! What a replay makes different.

use cutrace_model::{Nanos, ThreadId};
use hashbrown::HashMap;

use crate::dependencies::WorkId;
use crate::intervals::IntervalSet;
use crate::timeline::Work;

/// Some stretches of time, which take `factor` times as long.
pub struct Scaling {
    pub times: IntervalSet,
    pub factor: f64,
}

/// Overlapping scalings add up, and never leave less than nothing.
fn scaled(scalings: &[Scaling], start: Nanos, end: Nanos) -> u64 {
    let added: f64 =
        scalings.iter().map(|scaling| scaling.times.within(start, end) as f64 * (scaling.factor - 1.0)).sum();
    end.since(start).saturating_add_signed(added.round() as i64)
}

/// The default changes nothing.
#[derive(Default)]
pub struct Change {
    pub threads: HashMap<ThreadId, Vec<Scaling>>,
    /// The factor of each work, or nothing if all are 1. Work with a factor of 0 is gone.
    work_factors: Vec<f32>,
    /// By process: times in which all of its work goes faster.
    pub gpu_times: HashMap<u32, Vec<Scaling>>,
    /// The GPU goes from one kernel straight on to the next.
    pub closes_gaps: bool,
    /// Nobody waits for this process in a collective.
    pub punctual: Option<u32>,
    /// By process: how much earlier it begins.
    pub head_starts: HashMap<u32, i64>,
}

impl Change {
    pub fn with_head_starts(head_starts: HashMap<u32, i64>) -> Change {
        Change { head_starts, ..Change::default() }
    }

    pub fn scale_thread(&mut self, thread: ThreadId, times: Vec<(Nanos, Nanos)>, factor: f64) {
        if !times.is_empty() {
            self.threads.entry(thread).or_default().push(Scaling { times: IntervalSet::new(times), factor });
        }
    }

    pub fn scale_work(&mut self, id: WorkId, factor: f64) {
        if self.work_factors.len() <= id.place() {
            self.work_factors.resize(id.place() + 1, 1.0);
        }
        self.work_factors[id.place()] *= factor as f32;
    }

    #[inline]
    pub(super) fn is_gone(&self, id: WorkId) -> bool {
        self.work_factors.get(id.place()) == Some(&0.0)
    }

    #[inline]
    pub(super) fn thread_nanos(&self, thread: ThreadId, start: Nanos, end: Nanos) -> u64 {
        self.threads.get(&thread).map_or(end.since(start), |scalings| scaled(scalings, start, end))
    }

    /// The new length of the work from `start` on.
    #[inline]
    pub(super) fn work_nanos(&self, id: WorkId, work: &Work, start: Nanos) -> u64 {
        let nanos = self
            .gpu_times
            .get(&work.process)
            .map_or(work.end.since(start), |scalings| scaled(scalings, start, work.end));
        match self.work_factors.get(id.place()) {
            None | Some(1.0) => nanos,
            Some(&factor) => (nanos as f64 * f64::from(factor)).round() as u64,
        }
    }

    #[inline]
    pub(super) fn head_start(&self, process: u32) -> i64 {
        self.head_starts.get(&process).copied().unwrap_or(0)
    }
}
