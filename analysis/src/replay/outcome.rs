//! What a replay means for the run and for its steps.

use cutrace_model::{Nanos, ThreadId};

use super::{Change, Replay};
use crate::dependencies::{Graph, WorkId};
use crate::finger::Finger;
use crate::steps::{Step, Steps};

pub struct Outcome {
    /// How much sooner the run would end. It is negative if the run would be longer.
    pub saving: i64,
    /// The new length of each of [`Steps::all`]. The steps of a process that is left out keep theirs.
    pub steps: Vec<u64>,
}

impl Outcome {
    /// The run ends with the last of its GPU work, and of the `ends` of the threads that lead it. The process that the
    /// change makes punctual is left out, since it would itself be no faster.
    pub fn of(graph: &Graph, change: &Change, ends: &[(ThreadId, Nanos)], steps: Option<&Steps>) -> Self {
        let (replay, timeline) = (Replay::new(graph, change), graph.timeline);
        let is_counted = |process| change.punctual != Some(process) && timeline.has_process(process);
        // Work that is gone has no time of its own, but its thread must still get as far as its launch.
        let new_end = |id| {
            let launch = graph.work(id).launch.filter(|_| change.is_gone(id));
            launch
                .map_or(i64::MIN, |launch| replay.thread_time(launch.thread, launch.start))
                .max(replay.work_end(id))
        };
        let works = graph
            .work_ids()
            .filter(|&id| is_counted(graph.work(id).process))
            .map(|id| (graph.work(id).end.0, new_end(id)));
        let threads = ends.iter().filter(|end| is_counted(timeline.process_of(end.0)));
        let threads = threads.map(|&(thread, time)| (time.0, replay.thread_time(thread, time)));
        let (old, new) =
            works.chain(threads).reduce(|all, one| (all.0.max(one.0), all.1.max(one.1))).unwrap_or_default();
        let of_process = |steps: &[Step]| replay.step_lengths(steps, graph.launched_by(steps[0].process));
        let lengths = steps.into_iter().flat_map(Steps::by_process).flat_map(of_process).collect();
        Self { saving: old.saturating_sub(new), steps: lengths }
    }

    /// The median of the steps of the processes that count.
    pub fn median_step(&self, steps: &Steps, left_out: Option<u32>) -> Option<u64> {
        let counted = steps.all.iter().zip(&self.steps).filter(|(step, _)| Some(step.process) != left_out);
        let mut lengths: Vec<u64> = counted.map(|(_, &nanos)| nanos).collect();
        let middle = lengths.len().checked_sub(1)? / 2;
        Some(*lengths.select_nth_unstable(middle).1)
    }
}

impl Replay<'_> {
    /// `launched` is the process's work, by its launch.
    fn step_lengths(&self, steps: &[Step], launched: &[(Nanos, WorkId)]) -> Vec<u64> {
        let (graph, finger) = (self.graph, Finger::default());
        let within = |start: Nanos, end: Nanos| {
            let from = &launched[finger.find(launched, |work| work.0 < start)..];
            from[..Finger::default().find(from, |work| work.0 < end)].iter().map(|work| work.1)
        };
        // A step that was found on the GPU goes from the start of one work to that of another.
        let start_of_work = |issued: Nanos, time: Nanos| {
            let found = within(issued, Nanos(issued.0 + 1))
                .chain(graph.work_ids().skip(graph.works.partition_point(|work| work.start < time)).take(1));
            found.into_iter().find(|&id| graph.work(id).start == time).map(|id| self.work_start(id))
        };
        let on_thread =
            |step: &Step, time: Nanos| step.thread.map_or(time.0, |thread| self.thread_time(thread, time));
        let backlog =
            within(Nanos(i64::MIN), steps[0].issued.0).filter(|&id| graph.work(id).end <= steps[0].start);
        let mut done = backlog
            .map(|id| (graph.work(id).end, self.work_end(id)))
            .reduce(|all, one| (all.0.max(one.0), all.1.max(one.1)));
        let length = |step: &Step| {
            let own = within(step.issued.0, step.issued.1)
                .filter(|&id| graph.work(id).end <= step.end)
                .map(|id| self.work_end(id));
            let (start, end) = if step.is_on_gpu {
                let start = start_of_work(step.issued.0, step.start).unwrap_or(step.start.0);
                (start, start_of_work(step.issued.1, step.end).or(own.max()).unwrap_or(step.end.0))
            } else {
                // What else the step waited for keeps its distance from the last thing that is known.
                let before = done.filter(|done| done.0 <= step.start).map(|(old, new)| {
                    if step.start > step.issued.0 {
                        new.saturating_add_unsigned(step.start.since(old))
                    } else {
                        new
                    }
                });
                let issued = on_thread(step, step.issued.0);
                let start = before
                    .unwrap_or(issued.saturating_add_unsigned(step.start.since(step.issued.0)))
                    .max(issued);
                (start, own.fold(on_thread(step, step.issued.1), i64::max).max(start))
            };
            done = Some((step.end, end));
            end.saturating_sub(start).max(0) as u64
        };
        steps.iter().map(length).collect()
    }
}
