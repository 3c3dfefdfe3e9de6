//! What each rank's GPUs did in its median step, so that ranks can be shown side by side.

use hashbrown::HashMap;

use super::ranks::Rank;
use crate::intervals::IntervalSet;
use crate::steps::{Step, Steps};
use crate::timeline::{Timeline, Work, WorkKind};

pub struct StepSplit<'a> {
    pub rank: &'a Rank,
    pub step: Step,
    /// Its time in compute, in communication and in copies. Overlap counts as the first of them that it can.
    /// `None` if the process has no GPU work in the step.
    pub busy_ns: Option<[u64; 3]>,
}

impl<'a> StepSplit<'a> {
    /// One for each of `ranks`, in their order.
    pub fn all(timeline: &Timeline, steps: &Steps, ranks: &'a [Rank]) -> Vec<Self> {
        let median = |steps: &[Step]| {
            let (mut steps, middle) = (steps.to_vec(), (steps.len() - 1) / 2);
            let step = *steps.select_nth_unstable_by_key(middle, |step| (step.nanos(), step.start)).1;
            (step.process, (step, Vec::new()))
        };
        let mut medians: HashMap<u32, (Step, Vec<&Work>)> = steps.by_process().map(median).collect();
        for work in timeline.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.works) {
            if let Some((step, works)) = medians.get_mut(&work.process)
                && work.start < step.end
                && work.end > step.start
            {
                works.push(work);
            }
        }
        let split = |rank: &'a Rank| {
            let (step, works) = medians.get(&rank.process)?;
            let busy = |is_counted: fn(WorkKind) -> bool| {
                let spans =
                    works.iter().filter(|work| is_counted(work.kind)).map(|work| (work.start, work.end));
                IntervalSet::new(spans.collect()).within(step.start, step.end)
            };
            let compute = busy(|kind| kind == WorkKind::Compute);
            let kernels = busy(|kind| matches!(kind, WorkKind::Compute | WorkKind::Communication));
            let busy_ns = [compute, kernels - compute, busy(|_| true) - kernels];
            Some(Self { rank, step: *step, busy_ns: (!works.is_empty()).then_some(busy_ns) })
        };
        ranks.iter().filter_map(split).collect()
    }
}
