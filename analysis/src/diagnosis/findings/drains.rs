//! A synchronisation that lets the GPU's queue run empty, so that the GPU then waits for each launch.

use bytesize::ByteSize;
use cutrace_model::{Nanos, ThreadId};
use cutrace_text::{counted, duration, percent};
use hashbrown::HashMap;

use super::finding::{Finding, matters};
use super::remedies;
use crate::cause::{Cause, is_vulkan_call};
use crate::dependencies::{CLOCK_ERROR, Wait, WaitKind};
use crate::diagnosis::Site;
use crate::diagnosis::blame::{Places, Reason, Shares, reason_of};
use crate::diagnosis::facts::{Facts, Subject};
use crate::diagnosis::idle::Ledger;
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::timeline::{TimeSlice, Work, WorkKind, WorkName};

/// A copy of up to this size carries a value, and not a batch.
const SMALL_COPY: u64 = 4096;

const KIND: &str = "drained_queue";
const GENERAL: &str = "Remove the wait, or move it to the end of the step, so that the host stays ahead. Streams can wait for each other with events. A CUDA graph cannot be captured across it.";
const UPLOAD: &str = "Make that value on the GPU, or once before the loop, or copy it from pinned memory without waiting (non_blocking=True in PyTorch). A CUDA graph cannot be captured across the wait.";
const DOWNLOAD: &str = "Keep that value on the GPU, and read it less often or a step later. In PyTorch, look for .item(), .cpu(), and conditions or prints on tensors. A CUDA graph cannot be captured across the wait.";

#[derive(Clone, Copy)]
struct Drain<'a> {
    wait: &'a Wait,
    /// The last work that was launched before it.
    last: &'a Work,
}

/// Each process's, in order.
pub struct Drains<'a>(HashMap<u32, Vec<Drain<'a>>>);

impl<'a> Drains<'a> {
    /// A wait is one if all the work that was launched before it has ended with it, and more may be launched later.
    pub fn find(facts: &Facts<'a>) -> Self {
        let mut launched: HashMap<u32, Vec<(Nanos, &Work)>> = HashMap::new();
        for &work in facts.graph.works.iter().filter(|work| work.kind != WorkKind::Communication) {
            launched.entry(work.process).or_default().extend(work.launch.map(|launch| (launch.start, work)));
        }
        for works in launched.values_mut() {
            works.sort_by_key(|work| work.0);
        }
        let mut all: HashMap<u32, Vec<Drain>> = HashMap::new();
        let is_for_the_gpu = |wait: &&Wait| {
            matches!(wait.kind, WaitKind::Synchronisation | WaitKind::BlockingCopy)
                && wait.start >= facts.explainer.steady_from
        };
        for wait in facts.graph.waits.iter().filter(is_for_the_gpu) {
            let process = facts.timeline.process_of(wait.thread);
            let works = launched.get(&process).map_or(&[][..], Vec::as_slice);
            let (before, after) = works.split_at(works.partition_point(|work| work.0 < wait.end));
            let is_empty = |(_, last): &&(Nanos, &Work)| {
                last.end.since(wait.end) <= u64::from(last.error) + CLOCK_ERROR
                    || wait.kind == WaitKind::BlockingCopy && last.blocks_its_call
            };
            if let Some(&(_, last)) = before.last().filter(is_empty)
                && (!after.is_empty() || !facts.timeline.is_the_whole_run())
            {
                all.entry(process).or_default().push(Drain { wait, last });
            }
        }
        Self(all)
    }

    /// Whether some process waits more than once in each step, or at all if there are no whole steps.
    pub fn are_inside_steps(&self, facts: &Facts) -> bool {
        let steps = facts.steps.filter(|steps| !steps.is_repeat).map_or(0, |steps| steps.count());
        self.0.values().any(|drains| {
            drains.len() > 2 * steps.max(1)
                || steps == 0 && facts.steps.is_some_and(|repeats| 2 * drains.len() > repeats.count())
        })
    }

    /// The process's drains that have begun by this time.
    fn until(&self, process: u32, time: Nanos) -> &[Drain<'a>] {
        let drains = self.0.get(&process).map_or(&[][..], Vec::as_slice);
        &drains[..drains.partition_point(|drain| drain.wait.start <= time)]
    }
}

/// The idle time that follows the drains, by the thread and the start of each.
struct Aftermath<'a, 'b> {
    drains: &'b Drains<'a>,
    /// The reasons that have findings of their own, and are more than the cost of launching.
    named: &'b [Reason],
    by_drain: Shares<(ThreadId, Nanos)>,
    /// By process: how many drains have been passed, and how far ahead the host would be without them.
    leads: HashMap<u32, (usize, u64)>,
    /// Of all the idle time that follows them, whatever its cause.
    nanos: u64,
    launching: u64,
}

impl<'a> Ledger<'a> for Aftermath<'a, '_> {
    fn add(&mut self, slice: &TimeSlice<'a>, next: Option<&'a Work>) {
        let Some(work) = next.filter(|_| !slice.cause.is_set_apart()) else { return };
        let earlier = self.drains.until(work.process, slice.start);
        let Some(drain) = earlier.last() else { return };
        let (passed, lead) = self.leads.entry(work.process).or_default();
        let given_away = earlier.iter().skip(*passed).map(|drain| drain.wait.end.since(drain.wait.start));
        (*lead, *passed) = (given_away.fold(*lead, u64::saturating_add), earlier.len());
        // The host's lead would have covered this much of the gap.
        let nanos = slice.nanos().min(*lead);
        *lead -= nanos;
        self.nanos += nanos;
        self.launching += if slice.cause == Cause::Launching { nanos } else { 0 };
        let is_own = matches!(
            slice.cause,
            Cause::Launching
                | Cause::HostCode
                | Cause::Synchronisation
                | Cause::OtherCudaCall
                | Cause::OtherVulkanCall
        );
        if is_own && !self.named.contains(&reason_of(slice)) {
            self.by_drain.add(Some((drain.wait.thread, drain.wait.start)), nanos);
        }
    }
}

/// The finding, and for how much of the time of slow launching it accounts.
pub fn find<'a>(facts: &Facts<'a>, drains: &Drains<'a>, named: &[Reason]) -> Option<(Finding, u64)> {
    let (timeline, trace) = (facts.timeline, facts.timeline.trace);
    let follow = |subject: &'_ Subject<'a>| {
        let mut aftermath = Aftermath {
            drains,
            named,
            by_drain: Shares::default(),
            leads: HashMap::new(),
            nanos: 0,
            launching: 0,
        };
        facts.explainer.explain_gpu(subject.gpu?.1, timeline.start, timeline.end, &mut aftermath);
        let idle = subject.blames.nanos(|cause| !cause.is_set_apart());
        Some((aftermath, subject.steady_nanos, idle, subject.gpu_id()))
    };
    let all: Vec<_> = facts.subjects.iter().filter(|_| !drains.0.is_empty()).filter_map(follow).collect();
    let (worst, steady, idle, gpu) = all.iter().max_by_key(|(aftermath, ..)| aftermath.by_drain.total())?;
    let nanos = Some(worst.by_drain.total()).filter(|&nanos| matters(nanos, *steady))?;
    let mut waits: Vec<Drain> = drains.0.values().flatten().copied().collect();
    waits.sort_by_key(|Drain { wait, .. }| (wait.start, wait.thread));
    let cure =
        Cure::Times(waits.iter().map(|Drain { wait, .. }| (wait.thread, wait.start, wait.end)).collect());
    let (saving, step) = cure.saving(facts);
    // A host that could not get ahead anyway is only launching slowly.
    let saving = saving.filter(|&saving| matters(saving, *steady) && saving >= nanos / 4)?;

    let (mut calls, mut places, mut copies, mut blocked) =
        (Shares::default(), Places::default(), Shares::default(), 0u64);
    for Drain { wait, last } in &waits {
        let (track, key) = (timeline.thread_track(wait.thread), (wait.thread, wait.start));
        let cost = all.iter().filter_map(|(aftermath, ..)| aftermath.by_drain.0.get(&key)).sum();
        blocked = blocked.saturating_add(wait.end.since(wait.start));
        calls.add(track.calls_in(wait.start, wait.end).first().map(|call| call.name), cost);
        places.add(track, wait.start, cost);
        copies.add(small_copy(last), cost);
    }
    let whole = all.iter().map(|(aftermath, ..)| aftermath.by_drain.total()).sum::<u64>();
    let operator = places.operators.ranked().into_iter().next().filter(|most| most.1 > whole / 2);
    let copy = copies.ranked().into_iter().next().filter(|most| most.1 > whole / 2).map(|most| most.0);
    let title = format!(
        "The GPU was idle after a synchronisation{} let its queue run empty",
        operator.map_or(String::new(), |(name, _)| format!(" in {}", words::range(trace, name)))
    );
    let remedy = match copy {
        Some((WorkName::Other(name), ..)) if name.contains("Host-to-Device") => UPLOAD,
        Some(_) => DOWNLOAD,
        None => GENERAL,
    };
    let is_of_vulkan = calls.ranked().first().is_some_and(|call| is_vulkan_call(trace, call.0));
    let remedy = remedies::for_vulkan(KIND).filter(|_| is_of_vulkan).unwrap_or(remedy);
    let hosts = if drains.0.len() > 1 {
        format!("the hosts of {}", counted(drains.0.len(), "process"))
    } else {
        "the host".into()
    };
    let evidence = [
        words::shares(&calls, whole, |name| words::call(trace, name)).map(|calls| {
            format!(
                "{} blocked {hosts} for {}, in {calls}.",
                counted(waits.len(), "wait"),
                duration(blocked as i64)
            )
        }),
        copy.map(|(name, bytes, is_pageable)| {
            let memory = if is_pageable { ", with pageable memory" } else { "" };
            format!(
                "It waits for a copy of {}: {}{memory}.",
                ByteSize(bytes).display().si(),
                name.text(trace)
            )
        }),
    ];
    let follows = format!(
        "{} of the GPU's idle time follows them, within the lead that they took from the host.",
        percent(worst.nanos, *idle)
    );
    let (&(thread, start), &longest) = worst.by_drain.0.iter().max_by_key(|&(key, nanos)| (nanos, key))?;
    let end = waits.iter().find(|drain| (drain.wait.thread, drain.wait.start) == (thread, start))?.wait.end;
    let finding = Finding::new(KIND, title, (nanos, *steady), (longest, end), remedy);
    let finding = finding
        .at(Site::of(*gpu, Some(thread)))
        .with(evidence.into_iter().flatten())
        .with(words::places(trace, &places, whole, None))
        .with([follows]);
    Some((
        Finding { topic: String::new(), ..finding.cured_by(Cure::Known { saving, step }) },
        worst.launching,
    ))
}

/// The name and the size of a small copy, and whether its memory is pageable.
fn small_copy(work: &Work) -> Option<(WorkName, u64, bool)> {
    let crosses_the_bus = matches!(work.name, WorkName::Other(name) if name.contains("Host"));
    (crosses_the_bus && work.bytes <= SMALL_COPY).then_some((
        work.name,
        work.bytes,
        work.kind == WorkKind::PageableCopy,
    ))
}
