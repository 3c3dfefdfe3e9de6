//! One diagnosis from those of the parts of a long trace.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::{
    Collectives, Diagnosis, FrameReport, GpuTime, IdleCause, MemoryReport, Questions, Rank, StepReport,
    WhatIf, findings, ranks,
};
use crate::cause::Cause;
use crate::flops::Utilisation;
use crate::memory::Clues;
use crate::steps::Steps;
use crate::timeline::Parts;
use cutrace_model::{Filter, Trace};
use cutrace_text::duration;

impl Diagnosis {
    /// Holds about `most_works` GPU operations in memory at a time, for each thread.
    pub fn of_trace(trace: &Trace, filter: Option<&Filter>, most_works: u64, questions: &Questions) -> Self {
        let clues = Mutex::new(Clues::default());
        let parts = Parts::new(trace, filter, most_works).map(|mut timeline| {
            (timeline.step_name, timeline.hardware) = (questions.step.clone(), questions.hardware.clone());
            let steps = Steps::find(&timeline);
            let mut part = Self::of_part(&timeline, steps.as_ref(), &questions.what_if);
            // Only a report draws them, and those of all parts would fill the memory.
            if let Some(path) = &mut part.critical_path {
                path.chains = Vec::new();
            }
            clues.lock().merge(timeline.memory);
            (part, steps)
        });
        let clues = clues.into_inner();
        let (mut whole, steps) = Self::join(trace, parts);
        whole.memory = MemoryReport::of(trace, filter, &clues, steps.as_ref(), &mut whole.findings);
        whole.with_any_hang(trace, filter)
    }

    fn join(trace: &Trace, mut parts: Vec<(Self, Option<Steps>)>) -> (Self, Option<Steps>) {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        parts.sort_by_key(|(part, _)| part.start_ns);
        let (start_ns, end_ns, count) = (parts[0].0.start_ns, parts[parts.len() - 1].0.end_ns, parts.len());
        // Under a filter, a part may have no work on any of the GPUs that are wanted.
        if parts.iter().any(|(part, _)| !part.gpus.is_empty()) {
            parts.retain(|(part, _)| !part.gpus.is_empty());
        }
        let (mut parts, mut steps): (Vec<Self>, Vec<_>) = parts.into_iter().unzip();
        let (stepping, steady_ns) = (
            Steps::most_alike(steps.iter().map(Option::as_ref)),
            parts.iter().map(|part| part.steady_ns).sum(),
        );
        let steps = Steps::join(stepping.iter().filter_map(|&at| steps[at].take()).collect());
        let reports = stepping.iter().filter_map(|&at| parts[at].steps.take());
        let report = steps.as_ref().map(|steps| step_report(trace, steps, reports));
        let mut how = format!(
            "To bound memory, the trace was diagnosed in {count} parts. A finding has its time from the parts where it matters."
        );
        if steps.is_some() {
            how += &format!(
                " The steps are from {} of them, less any that crosses from one to the next.",
                stepping.len()
            );
        }
        let with_paths = if steps.is_some() { stepping.clone() } else { (0..parts.len()).collect() };
        let path_of = |&at: &usize| parts[at].critical_path.take();
        let paths: Vec<_> = with_paths.iter().filter_map(path_of).collect();
        let critical_path = paths.into_iter().reduce(|mut all, later| {
            all.absorb(later, steps.is_some());
            all
        });
        let (mut of_parts, mut collectives, mut what_if) =
            (Vec::new(), Collectives::default(), None::<WhatIf>);
        let mut flops = Utilisation::default();
        for part in &mut parts {
            flops.absorb(std::mem::take(&mut part.flops));
            collectives.absorb(std::mem::take(&mut part.collectives));
            match (&mut what_if, part.what_if.take()) {
                (Some(all), Some(later)) => all.absorb(later),
                (_, first) => what_if = first,
            }
            let time = part.spelled_time();
            of_parts.extend(part.findings.drain(..).map(|finding| (time.clone(), finding)));
        }
        let frames = FrameReport::join(parts.iter_mut().flat_map(|part| part.frames.drain(..)));
        let whole = Self {
            flops,
            memory: None,
            findings: findings::join(of_parts, steady_ns, report.as_ref()),
            gpus: gpus(&parts, (start_ns, end_ns)),
            ranks: steps.as_ref().map(|steps| ranks_of(trace, steps, &parts)).unwrap_or_default(),
            steps: report,
            frames,
            critical_path,
            collectives,
            what_if,
            start_ns,
            end_ns,
            steady_ns,
            notes: [how].into_iter().chain(notes(&parts)).collect(),
            warnings: trace.caveats(),
        };
        (whole, steps)
    }

    fn spelled_time(&self) -> String {
        format!("{} to {}", duration(self.start_ns), duration(self.end_ns))
    }
}

/// What slow steps did is from the part where they cost most.
fn step_report(trace: &Trace, steps: &Steps, parts: impl Iterator<Item = StepReport>) -> StepReport {
    let report = StepReport::new(trace, steps);

    let worst = parts.max_by_key(|part| part.slow_excess_ns).filter(|_| report.slow_count > 0);
    StepReport { differences: worst.map(|worst| worst.differences).unwrap_or_default(), ..report }
}

/// A process's own time is that of its median part.
fn ranks_of(trace: &Trace, steps: &Steps, parts: &[Diagnosis]) -> Vec<Rank> {
    ranks::of_steps(trace, steps, |image, _| {
        let all = parts.iter().flat_map(|part| &part.ranks);
        let mut times: Vec<u64> = all
            .filter(|rank| (rank.pid, &rank.host) == (image.pid, &image.host))
            .map(|rank| rank.own_ns)
            .collect();
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    })
}

fn gpus(parts: &[Diagnosis], (start_ns, end_ns): (i64, i64)) -> Vec<GpuTime> {
    let mut by_gpu: BTreeMap<u32, Vec<(&Diagnosis, &GpuTime)>> = BTreeMap::new();
    for part in parts {
        for gpu in &part.gpus {
            by_gpu.entry(gpu.gpu).or_default().push((part, gpu));
        }
    }
    let join = |all: Vec<(&Diagnosis, &GpuTime)>| {
        let sum = |figure: fn(&GpuTime) -> u64| all.iter().map(|(_, gpu)| figure(gpu)).sum::<u64>();
        let (first, wall_ns) = (all[0].1, end_ns.abs_diff(start_ns));
        // These are the parts in which it did nothing.
        let unused = wall_ns - sum(|gpu| gpu.wall_ns);
        let (before, after) =
            (all[0].0.start_ns.abs_diff(start_ns), end_ns.abs_diff(all[all.len() - 1].0.end_ns));
        let mut causes = BTreeMap::from([
            ((Cause::StartUp, None), before),
            ((Cause::Shutdown, None), after),
            ((Cause::Unknown, None), unused - before - after),
        ]);
        for idle in all.iter().flat_map(|(_, gpu)| &gpu.idle_causes) {
            *causes.entry((idle.cause, idle.range.clone())).or_default() += idle.time_ns;
        }
        causes.retain(|_, nanos| *nanos > 0);
        let mut idle_causes: Vec<_> =
            causes.into_iter().map(|((cause, range), time_ns)| IdleCause { cause, range, time_ns }).collect();
        idle_causes.sort_by_key(|cause| Reverse(cause.time_ns));
        GpuTime {
            gpu: first.gpu,
            name: first.name.clone(),
            host: first.host.clone(),
            rank: first.rank.filter(|_| all.iter().all(|(_, gpu)| gpu.rank == first.rank)),
            wall_ns,
            compute_ns: sum(|gpu| gpu.compute_ns),
            communication_ns: sum(|gpu| gpu.communication_ns),
            copies_ns: sum(|gpu| gpu.copies_ns),
            idle_ns: sum(|gpu| gpu.idle_ns) + unused,
            idle_causes,
        }
    };
    by_gpu.into_values().map(join).collect()
}

/// The first of those that differ only in their figures. One that is not true of every part says which it is about.
fn notes(parts: &[Diagnosis]) -> impl Iterator<Item = String> {
    let mut seen = hashbrown::HashSet::new();
    let all = parts.iter().flat_map(|part| part.notes.iter().map(move |note| (part, note)));
    all.filter(move |(_, note)| seen.insert(note.replace(char::is_numeric, ""))).map(|(part, note)| {
        let is_general = parts.iter().all(|part| part.notes.contains(note));
        if is_general { note.clone() } else { format!("From {}: {note}", part.spelled_time()) }
    })
}
