//! Adds up idle time by its cause, with the evidence for each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use hashbrown::HashMap;

use super::idle::Ledger;
use crate::cause::Cause;
use crate::timeline::{ThreadTrack, TimeSlice, Timeline, Work, WorkKind};
use cutrace_model::Nanos;
use cutrace_model::{NameId, RangeClass, StackId, ThreadId};

/// A kernel that takes less runs for about as long as its launch does.
pub const TINY_KERNEL: u64 = 20_000;

/// Totals of nanoseconds, or of counts, by a key.
pub struct Shares<Key>(pub HashMap<Key, u64>);

impl<Key> Default for Shares<Key> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Key: Hash + Ord + Clone> Shares<Key> {
    pub fn add(&mut self, key: Option<Key>, nanos: u64) {
        if let Some(key) = key {
            let total = self.0.entry(key).or_default();
            *total = total.saturating_add(nanos);
        }
    }

    /// The keys with their totals, the largest first.
    pub fn ranked(&self) -> Vec<(Key, u64)> {
        let mut all: Vec<_> = self.0.iter().map(|(key, &nanos)| (key.clone(), nanos)).collect();
        all.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        all
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |all, &nanos| all.saturating_add(nanos))
    }

    pub fn divided_by(mut self, count: usize) -> Self {
        for nanos in self.0.values_mut() {
            *nanos /= count.max(1) as u64;
        }
        self
    }

    /// What each key has more of than in `usual`.
    pub fn beyond(mut self, usual: &Self) -> Self {
        for (key, nanos) in &mut self.0 {
            *nanos = nanos.saturating_sub(usual.0.get(key).copied().unwrap_or(0));
        }
        self
    }

    pub fn absorb(&mut self, other: &Self) {
        for (key, &nanos) in &other.0 {
            self.add(Some(key.clone()), nanos);
        }
    }
}

/// Time by the innermost frame of the user's Python code, and the innermost of all.
pub type Frames = Shares<(NameId, NameId)>;

impl Frames {
    /// A slice lies in one range, but may go through many frames.
    pub fn add_slice(&mut self, track: Option<&ThreadTrack>, slice: &TimeSlice) {
        for (frames, nanos) in
            track.into_iter().flat_map(|track| track.nesting.frames_in(slice.start, slice.end))
        {
            self.add(Some(frames), nanos);
        }
    }
}

/// Time by the ranges that it lay in.
#[derive(Default)]
pub struct Places {
    pub innermost: Shares<NameId>,
    /// By each annotation around it, with all layers as one.
    pub annotations: Shares<NameId>,
    /// The same, each time multiplied by the number of annotations that lay inside that one.
    pub depths: Shares<NameId>,
    /// By the operator that the program called.
    pub operators: Shares<NameId>,
    /// By the most telling class of the ranges around it.
    pub classes: Shares<RangeClass>,
    pub frames: Frames,
}

impl Places {
    /// Charges `nanos` to one moment.
    pub fn add(&mut self, track: &ThreadTrack, time: Nanos, nanos: u64) {
        self.frames.add(track.nesting.frames_in(time, Nanos(time.0 + 1)).next().map(|piece| piece.0), nanos);
        self.add_ranges(Some(track), time, track.nesting.innermost_at(time).map(|span| span.name), nanos);
    }

    fn add_slice(&mut self, track: Option<&ThreadTrack>, slice: &TimeSlice) {
        self.frames.add_slice(track, slice);
        self.add_ranges(track, slice.start, slice.innermost, slice.nanos());
    }

    fn add_ranges(
        &mut self,
        track: Option<&ThreadTrack>,
        time: Nanos,
        innermost: Option<NameId>,
        nanos: u64,
    ) {
        /// Outer annotations than these say little more, and would cost time in a deep nesting.
        const DEEPEST: usize = 6;
        self.innermost.add(innermost, nanos);
        let Some(nesting) = track.filter(|_| innermost.is_some()).map(|track| &track.nesting) else { return };
        let operator = nesting.operator_at(time);
        self.operators.add(operator.map(|operator| operator.name), nanos);
        let (mut names, mut class) = (
            [None; DEEPEST],
            [operator, nesting.innermost_at(time)].into_iter().flatten().map(|span| span.class).min(),
        );
        for (depth, annotation) in nesting.annotations_at(time).take(DEEPEST).enumerate() {
            if !names.contains(&Some(annotation.name)) {
                self.annotations.add(Some(annotation.name), nanos);
                self.depths.add(Some(annotation.name), nanos.saturating_mul(depth as u64));
            }
            names[depth] = Some(annotation.name);
            class = if annotation.class.is_a_chore() && class.is_none_or(|inner| !inner.is_a_chore()) {
                Some(annotation.class)
            } else {
                class
            };
        }
        self.classes.add(class, nanos);
    }

    /// Adds the time of some work, by where it was launched.
    pub fn add_launch(&mut self, timeline: &Timeline, work: &Work, nanos: u64) {
        if let Some(launch) = work.launch {
            self.add(timeline.thread_track(launch.thread), launch.start, nanos);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.innermost.absorb(&other.innermost);
        self.annotations.absorb(&other.annotations);
        self.depths.absorb(&other.depths);
        self.operators.absorb(&other.operators);
        self.classes.absorb(&other.classes);
        self.frames.absorb(&other.frames);
    }

    /// Whether over half of `whole` lay in ranges of this class.
    pub fn are_mostly(&self, class: RangeClass, whole: u64) -> bool {
        self.classes.0.get(&class).is_some_and(|&nanos| nanos > whole / 2)
    }
}

/// What a thread was doing: the cause, the call and the range.
pub type ThreadActivity = (Cause, Option<NameId>, Option<NameId>);

pub fn doing(slice: &TimeSlice) -> ThreadActivity {
    (slice.cause, slice.call.map(|call| call.name), slice.range)
}

pub fn subject(slice: &TimeSlice) -> Option<NameId> {
    slice.call.map(|call| call.subject).filter(|&subject| subject != NameId::EMPTY)
}

/// The threads that were waited for, while they did one thing.
#[derive(Default)]
pub struct Others {
    pub nanos: u64,
    pub threads: BTreeSet<ThreadId>,
    pub subjects: Shares<NameId>,
    pub frames: Frames,
}

/// The idle time that has one reason, with the evidence.
#[derive(Default)]
pub struct Blame {
    pub nanos: u64,
    pub count: u64,
    pub longest: (u64, Nanos),
    /// The thread that is to blame for the longest.
    pub longest_thread: Option<ThreadId>,
    /// The start and the end of the latest time.
    last: (Nanos, Nanos),
    pub calls: Shares<NameId>,
    pub subjects: Shares<NameId>,
    pub places: Places,
    pub threads: Shares<ThreadId>,
    /// The time by the call in which the thread had just waited for the GPU.
    pub after_waiting: Shares<NameId>,
    pub others: BTreeMap<ThreadActivity, Others>,
    /// The time by the backtraces of its calls.
    pub callers: Shares<StackId>,
    /// How many samples had each stack.
    pub samples: Shares<StackId>,
    /// The part of the time that came before a tiny kernel outside any graph.
    pub before_tiny: u64,
    /// The part of the time that came before a command buffer.
    pub before_vulkan: u64,
    /// The part of the time that came before work with no launch call.
    pub without_launch: u64,
}

impl Blame {
    fn offer_longest(&mut self, case: (u64, Nanos), thread: Option<ThreadId>) {
        if case > self.longest {
            (self.longest, self.longest_thread) = (case, thread);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.nanos = self.nanos.saturating_add(other.nanos);
        self.count += other.count;
        self.offer_longest(other.longest, other.longest_thread);
        self.places.absorb(&other.places);
        self.threads.absorb(&other.threads);
        self.samples.absorb(&other.samples);
        self.after_waiting.absorb(&other.after_waiting);
    }
}

/// A cause, and for host code also its range.
pub type Reason = (Cause, Option<NameId>);

pub fn reason_of(slice: &TimeSlice) -> Reason {
    (slice.cause, slice.range.filter(|_| slice.cause == Cause::HostCode))
}

pub struct Blames<'a> {
    timeline: &'a Timeline<'a>,
    pub by_reason: BTreeMap<Reason, Blame>,
}

impl<'a> Blames<'a> {
    pub fn new(timeline: &'a Timeline<'a>) -> Self {
        Self { timeline, by_reason: BTreeMap::new() }
    }

    fn of(&mut self, slice: &TimeSlice) -> &mut Blame {
        self.by_reason.entry(reason_of(slice)).or_default()
    }

    pub fn nanos(&self, is_counted: impl Fn(Cause) -> bool) -> u64 {
        self.by_reason.iter().filter(|(reason, _)| is_counted(reason.0)).map(|(_, blame)| blame.nanos).sum()
    }
}

impl<'a> Ledger<'a> for Blames<'a> {
    fn add(&mut self, slice: &TimeSlice<'a>, next: Option<&'a Work>) {
        let (nanos, track) = (slice.nanos(), slice.thread.map(|thread| self.timeline.thread_track(thread)));
        let blame = self.of(slice);
        if let Some(track) = track {
            blame.after_waiting.add(track.synchronisation_before(slice.start).map(|call| call.name), nanos);
            blame
                .callers
                .add(slice.call.and_then(|call| track.cpu.backtrace_in(call.start, call.end)), nanos);
            for &(_, stack) in track.cpu.samples_in(slice.start, slice.end) {
                blame.samples.add(Some(stack), 1);
            }
        }
        blame.nanos = blame.nanos.saturating_add(nanos);
        // Host code comes in a slice for each range inside its owner.
        let goes_on =
            slice.call.is_none() && slice.thread.is_some() && blame.last.1 == slice.start && blame.count > 0;
        blame.last = (if goes_on { blame.last.0 } else { slice.start }, slice.end);
        blame.count += u64::from(!goes_on);
        blame.offer_longest((slice.end.since(blame.last.0), blame.last.0), slice.thread);
        blame.calls.add(slice.call.map(|call| call.name), nanos);
        blame.subjects.add(subject(slice), nanos);
        blame.places.add_slice(track, slice);
        blame.threads.add(slice.thread, nanos);
        blame.before_vulkan += if next.is_some_and(Work::is_of_vulkan) { nanos } else { 0 };
        blame.before_tiny += if next.is_some_and(is_tiny) { nanos } else { 0 };
        blame.without_launch += if next.is_some_and(|work| work.launch.is_none() && work.migration.is_none())
        {
            nanos
        } else {
            0
        };
    }

    fn add_other(&mut self, waiting: &TimeSlice<'a>, other: &TimeSlice<'a>) {
        let track = other.thread.map(|thread| self.timeline.thread_track(thread));
        let others = self.of(waiting).others.entry(doing(other)).or_default();
        others.frames.add_slice(track, other);
        others.nanos = others.nanos.saturating_add(other.nanos());
        others.threads.extend(other.thread);
        others.subjects.add(subject(other), other.nanos());
    }
}

pub fn is_tiny(work: &Work) -> bool {
    work.kind == WorkKind::Compute
        && !work.is_in_graph
        && !work.is_of_vulkan()
        && work.end.since(work.start) < TINY_KERNEL
}
