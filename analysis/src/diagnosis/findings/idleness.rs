//! A finding for each cause that leaves a GPU idle, or with no GPU, that takes the time of the thread which takes the steps.

use std::collections::{BTreeMap, BTreeSet};

use super::cpu;
use super::finding::{Finding, LEAST_PERCENT, reaches};
use super::remedies::{self, describe};
use crate::cause::{Cause, is_vulkan_call};
use crate::diagnosis::Site;
use crate::diagnosis::blame::{Blame, Others, Reason, TINY_KERNEL, is_tiny};
use crate::diagnosis::facts::{Facts, Subject};
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::spelling::{Spelling, is_named_like_a_step};
use cutrace_model::{ApiClass, Library, Nanos, OsClass, RangeClass, ThreadId};
use cutrace_text::{counted, duration, percent, time_span};

pub const FIRST_USE: &str = "first_use";

/// This many tiny kernels make a storm.
const STORM: usize = 200;
/// Allocating again and again is wrong at a smaller cost than most things, since it also fragments and synchronises.
const REPEATED_ALLOCATIONS: u64 = 10;
const LEAST_PERCENT_OF_ALLOCATIONS: u64 = 1;
/// With no GPU to keep busy, running its own code is what a thread is for, so that must cost more to count.
const LEAST_PERCENT_OF_RUNNING: u64 = 20;
/// A thread that is preempted fewer times than this, and for less time, has only had bad luck.
const FEWEST_PREEMPTIONS: u64 = 3;
const LONG_PREEMPTION: u64 = 100_000_000;
/// A call that only launches or allocates takes this long when it sets something up.
const ONE_OFF: u64 = 5_000_000;
const GPUS_SHOWN: usize = 4;
const OTHERS_SHOWN: usize = 3;

/// `has_synchronisations` says that the host waits for the GPU inside its steps.
pub fn find(facts: &Facts, has_synchronisations: bool) -> Vec<Finding> {
    let mut by_reason: BTreeMap<Reason, Vec<(Option<u32>, Finding)>> = BTreeMap::new();
    let gpu_of = |subject: &Subject| subject.gpu.map(|gpu| gpu.0.0);
    for subject in &facts.subjects {
        for (&reason, blame) in &subject.blames.by_reason {
            if let Some(finding) = finding(facts, subject, reason, blame, has_synchronisations) {
                by_reason.entry(reason).or_default().push((gpu_of(subject), finding));
            }
        }
    }
    for subject in facts.subjects.iter().filter(|subject| subject.gpu.is_some()) {
        let (mut scattered, mut reasons) = (Blame::default(), Vec::new());
        let is_left = |reason: &Reason| reason.0 == Cause::HostCode && !by_reason.contains_key(reason);
        for (&reason, blame) in subject.blames.by_reason.iter().filter(|(reason, _)| is_left(reason)) {
            scattered.absorb(blame);
            reasons.push(reason);
        }
        let reason = (Cause::HostCode, None);
        if let Some(finding) = finding(facts, subject, reason, &scattered, has_synchronisations) {
            by_reason
                .entry(reason)
                .or_default()
                .push((gpu_of(subject), finding.cured_by(Cure::Reasons(reasons))));
        }
    }
    let merge = |mut all: Vec<(Option<u32>, Finding)>| {
        all.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.time_ns));
        let mut on_gpus: Vec<String> = all
            .iter()
            .filter_map(|(gpu, finding)| {
                Some(format!("GPU {} ({})", (*gpu)?, duration(finding.time_ns as i64)))
            })
            .collect();
        if on_gpus.len() > GPUS_SHOWN + 1 {
            let more = on_gpus.drain(GPUS_SHOWN..).count();
            on_gpus.push(format!("and {more} more"));
        }
        all.remove(0).1.with(
            (facts.subjects.len() > 1 && !on_gpus.is_empty()).then(|| format!("On {}.", on_gpus.join(", "))),
        )
    };
    by_reason.into_values().map(merge).collect()
}

/// The share of the time from which a reason matters, unless it never does.
fn least_percent(facts: &Facts, subject: &Subject, (cause, range): Reason, blame: &Blame) -> Option<u64> {
    let is_drawing = || {
        let call = blame.calls.ranked().first().map(|call| call.0);
        !facts.timeline.frame_loops.is_empty()
            && call.is_some_and(|call| Library::of(&facts.timeline.trace.names.text(call)) == Library::Opengl)
    };
    if subject.gpu.is_none() && (cause == Cause::Presenting || cause == Cause::Library && is_drawing()) {
        // Without the GPU's work, that may be a wait for the GPU as well as for the display. The frames' own section says so.
        None
    } else if subject.gpu.is_none() && !cause.is_blocking() && cause != Cause::Tracer {
        // That a step runs its own code says nothing, unless a range or a sample says which.
        let is_a_part = |range| !is_named_like_a_step(&Spelling::Stem.of(facts.timeline.trace, range));
        let is_named = range.is_some_and(is_a_part) || blame.samples.total() >= cpu::LEAST_SAMPLES;
        let is_a_chore = RangeClass::ALL
            .iter()
            .any(|&class| class.is_a_chore() && blame.places.are_mostly(class, blame.nanos));
        let least = if is_a_chore { LEAST_PERCENT } else { LEAST_PERCENT_OF_RUNNING };
        (matches!(cause, Cause::HostCode | Cause::Unknown) && is_named).then_some(least)
    } else if cause == Cause::Preempted && is_bad_luck(blame.count, blame.nanos) {
        None
    } else if cause == Cause::Allocation && blame.count >= REPEATED_ALLOCATIONS {
        Some(LEAST_PERCENT_OF_ALLOCATIONS)
    } else if cause == Cause::BetweenKernels {
        Some(LEAST_PERCENT_OF_RUNNING)
    } else {
        Some(LEAST_PERCENT)
    }
}

/// Whether so many preemptions, of this length in all, are too few to act on.
pub fn is_bad_luck(count: u64, nanos: u64) -> bool {
    count < FEWEST_PREEMPTIONS && nanos < LONG_PREEMPTION
}

fn finding(
    facts: &Facts,
    subject: &Subject,
    (cause, range): Reason,
    blame: &Blame,
    has_synchronisations: bool,
) -> Option<Finding> {
    let (timeline, trace, steady) = (facts.timeline, facts.timeline.trace, subject.steady_nanos);
    let (mut kind, doing, mut remedy) = describe(cause)?;
    // Nothing can be said about a gap whose launch call is missing.
    let known = blame.nanos - if cause == Cause::Unknown { blame.without_launch } else { 0 };
    // The rest is either code outside any range, or work that was queued. The finding is about the larger.
    let in_code = blame.threads.total().min(known);
    let is_queued = cause == Cause::Unknown && 2 * in_code < known;
    let nanos = if cause == Cause::Unknown { in_code.max(known - in_code) } else { known };
    let least = least_percent(facts, subject, (cause, range), blame)?;
    if !reaches(nanos, steady, least) {
        return None;
    }

    let threads: BTreeSet<ThreadId> = blame
        .threads
        .ranked()
        .into_iter()
        .filter(|share| share.1 >= blame.threads.total() / 10)
        .map(|share| share.0)
        .collect();
    let on = words::subjects(trace, &blame.subjects);
    let others = others(facts, blame);
    let detail = match (cause, range, &on) {
        (Cause::HostCode, Some(range), _) => format!(" in {}", words::range(trace, range)),
        (Cause::HostCode, None, _) => " in many ranges".into(),
        (Cause::File | Cause::Socket, _, Some(on)) => format!(" ({on})"),
        _ => String::new(),
    };
    let mut title = format!(
        "{} {doing}{detail}",
        if subject.gpu.is_some() {
            "The GPU was idle while the launching thread"
        } else {
            "The leading thread"
        }
    );
    let (mut evidence, mut cure) = (Vec::new(), Cure::Reasons(vec![(cause, range)]));
    if let Some((_, gpu_track)) = subject.gpu.filter(|_| {
        matches!(cause, Cause::Launching | Cause::BetweenKernels) && 2 * blame.before_tiny >= nanos
    }) && let count @ STORM.. = gpu_track.works.iter().filter(|work| is_tiny(work)).count()
    {
        (kind, title) = (
            "tiny_kernels",
            "The GPU was idle between a storm of tiny kernels, which were queued in time".into(),
        );
        if cause == Cause::Launching {
            (title, remedy) = (
                "The GPU was idle between the launches of a storm of tiny kernels".into(),
                remedies::FOR_TINY_KERNELS,
            );
        }
        evidence.push(format!(
            "{} outside any graph took under {} each.",
            counted(count, "kernel"),
            time_span(std::time::Duration::from_nanos(TINY_KERNEL))
        ));
    } else if cause == Cause::BetweenKernels {
        return None;
    } else if matches!(
        cause,
        Cause::Launching | Cause::Allocation | Cause::OtherCudaCall | Cause::OtherVulkanCall
    ) && subject.gpu.is_some()
        && blame.longest.0 >= ONE_OFF.max(nanos / 2)
        && !threads.iter().any(|&thread| timeline.thread_track(thread).was_held_by_the_driver(blame.longest))
    {
        (kind, title, remedy) = (
            FIRST_USE,
            format!(
                "The GPU was idle during one very slow {}, as at a first use",
                words::call(trace, blame.calls.ranked().first()?.0)
            ),
            remedies::FOR_A_FIRST_USE,
        );
        cure = Cure::Times(
            threads
                .iter()
                .map(|&thread| {
                    (
                        thread,
                        blame.longest.1,
                        Nanos(blame.longest.1.0.saturating_add_unsigned(blame.longest.0)),
                    )
                })
                .collect(),
        );
    } else if is_queued {
        (kind, title) = ("queued", "The GPU was idle though work was queued".into());
        cure = Cure::Unknown;
        remedy = "Look for a stream that waits for an event of another GPU or for a host function, for an untraced program on the same GPU, and for kernels that the profiler has dropped.";
    } else if let Some(found) = remedies::by_purpose(facts, blame, &threads)
        .filter(|_| matches!(cause, Cause::Wait | Cause::HostCode))
    {
        remedy = found;
        // The ranks that it waits for would be no faster without the wait.
        cure = if found == remedies::FOR_RANKS { Cure::Unknown } else { cure };
    } else if !others.is_empty() && matches!(cause, Cause::HostCode | Cause::Unknown | Cause::Sleep) {
        title += ", spinning or polling for others";
        remedy = describe(Cause::Wait)?.2;
    } else if blame.calls.ranked().first().is_some_and(|call| waits_for_a_child(trace.names.os_class(call.0)))
    {
        remedy = "Start the child process earlier and collect it later, or do its work in this process.";
    } else if subject.gpu.is_none() && !cause.is_blocking() && cause != Cause::Tracer {
        remedy = "Make that code faster, or spread it over more threads.";
    } else if cause == Cause::Synchronisation
        && blame
            .calls
            .ranked()
            .first()
            .is_some_and(|call| matches!(trace.names.api_class(call.0), ApiClass::Copy | ApiClass::AsyncCopy))
    {
        remedy = "Copy less often: once before the loop, or many pieces together. Or copy from pinned memory with cudaMemcpyAsync.";
    } else if cause == Cause::Unknown && blame.samples.total() > 0 {
        remedy = describe(Cause::HostCode)?.2;
    } else if cause == Cause::Unknown && trace.is_from_torch_profiler() {
        remedy = remedies::FOR_TORCH;
    } else if cause == Cause::Unknown && !timeline.is_ours() {
        remedy = "Annotate the host's work between launches, and profile again.";
    } else if cause == Cause::Tracer && !timeline.is_ours() {
        title = title.replace("cutrace", "the profiler that recorded it");
        remedy = "This is not the program's own time. Record less, or only a part of the run.";
    }
    if cause == Cause::Launching && has_synchronisations && kind != FIRST_USE {
        remedy = remedies::DESPITE_SYNCHRONISATIONS;
    }
    if is_about_vulkan(facts, blame) {
        remedy = remedies::for_vulkan(kind).unwrap_or(remedy);
    }
    if let Some(calls) = words::shares(&blame.calls, blame.nanos, |name| words::call(trace, name)) {
        evidence.push(format!(
            "In {calls}{}.",
            on.filter(|_| detail.is_empty()).map_or(String::new(), |on| format!(", on {on}"))
        ));
    }
    evidence.extend(words::places(trace, &blame.places, blame.nanos, range));
    evidence.extend(cpu::evidence(facts, cause, blame, &threads));
    evidence.extend(others);
    if let Some(&(call, after)) = blame
        .after_waiting
        .ranked()
        .first()
        .filter(|share| 2 * share.1 >= nanos && cause != Cause::Synchronisation && subject.gpu.is_some())
    {
        evidence.push(format!(
            "{} of it follows {}, which let the GPU's queue run empty.",
            percent(after, blame.nanos),
            words::call(trace, call)
        ));
    }
    let whose = if threads.is_empty() {
        String::new()
    } else {
        format!(", on {}", words::threads(timeline, &threads))
    };
    evidence.push(format!(
        "{}{whose}. The longest took {}, at {}.",
        counted(blame.count, "time"),
        duration(blame.longest.0 as i64),
        duration(blame.longest.1.0)
    ));
    let topic = range.map(|range| Spelling::Stem.of(trace, range)).unwrap_or_default();
    Some(
        Finding { topic, ..Finding::new(kind, title, (nanos, steady), blame.longest, remedy) }
            .at(Site::of(subject.gpu_id(), blame.longest_thread))
            .mattering_from(least)
            .cured_by(cure)
            .with(evidence),
    )
}

/// By the call that has the most time. Where that is of neither interface, by the work that was kept waiting.
fn is_about_vulkan(facts: &Facts, blame: &Blame) -> bool {
    let (trace, call) = (facts.timeline.trace, blame.calls.ranked().first().map(|call| call.0));
    call.is_some_and(|call| is_vulkan_call(trace, call))
        || call.is_none_or(|call| trace.names.api_class(call) == ApiClass::Other)
            && 2 * blame.before_vulkan > blame.nanos
}

fn waits_for_a_child(class: OsClass) -> bool {
    matches!(class, OsClass::ChildWait | OsClass::CommandWait)
}

/// What the threads that were waited for were doing. A few chance meetings are no evidence.
pub fn others(facts: &Facts, blame: &Blame) -> Vec<String> {
    let mut all: Vec<_> = blame.others.iter().collect();
    all.sort_by_key(|(_, others)| std::cmp::Reverse(others.nanos));
    if 2 * all.iter().map(|(_, others)| others.nanos).sum::<u64>() < blame.nanos {
        return Vec::new();
    }
    let large = all.into_iter().take(OTHERS_SHOWN).filter(|(_, others)| others.nanos >= blame.nanos / 10);
    let line = |(&doing, others): (_, &Others)| {
        let (who, what) = (
            words::threads(facts.timeline, &others.threads),
            words::doing(facts.timeline.trace, doing, &others.subjects)
                + &words::at_line(facts.timeline.trace, doing, &others.frames),
        );
        format!(
            "For {} of it, it depended on {who}, {what}.",
            percent(others.nanos.min(blame.nanos), blame.nanos)
        )
    };
    large.map(line).collect()
}
