//! What one thread was doing.

use std::cmp::Reverse;

use super::calculations::CallSpan;
use super::nesting::{Nesting, Span};
use crate::cause::{Cause, SubjectKind};
use crate::finger::Finger;
use crate::intervals::IntervalSet;
use cutrace_model::Nanos;
use cutrace_model::{NameId, OsClass, ThreadId};

/// A loop that polls again this soon after a time-out is still in the same wait.
const POLLS_AGAIN_WITHIN: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Call {
    pub start: Nanos,
    pub end: Nanos,
    pub name: NameId,
    pub subject: NameId,
    /// The address of an OS call's lock or condition, or the correlation id of a call of CUDA or Vulkan.
    pub object: u64,
    /// The tid that it is known to have waited for, or 0.
    pub awaited: u32,
    pub cause: Cause,
    /// `Other` unless it is an OS call.
    pub os_class: OsClass,
    pub subject_kind: SubjectKind,
    /// Whether it is a call of CUDA or Vulkan.
    pub is_api: bool,
    pub is_of_vulkan: bool,
    /// Whether it may have ended another thread's wait.
    pub is_waking: bool,
    /// Whether it is a wait that ended because something came.
    pub was_answered: bool,
    /// Whether it is a `poll`, `select` or `epoll_wait` that has returned.
    pub is_poll: bool,
    /// Whether it was still in progress when the trace ended.
    pub is_unfinished: bool,
}

/// One thread.
#[derive(Default)]
pub struct ThreadTrack {
    /// The outermost calls, in order and apart.
    pub calls: Vec<Call>,
    /// When the tracer held the thread up, in order and apart.
    pub(super) overheads: Vec<Span>,
    /// When the driver was loading GPU code for the thread, and when compiling it. Each is in order and apart.
    pub(super) loads: Vec<(Nanos, Nanos)>,
    pub(super) compilations: Vec<(Nanos, Nanos)>,
    /// The starts of the driver's other overhead, such as its waits for room in the queue, in order.
    pub(super) driver_holds: Vec<Nanos>,
    pub(crate) nesting: Nesting,
    /// The places of the calls that give the GPU work or wait for it.
    gpu_calls: Vec<u32>,
    /// By start, with the outer first.
    pub ranges: Vec<Span>,
    /// The operators that have a sequence number, in no order.
    pub(crate) sequenced: Vec<Sequenced>,
    /// The calls that have a calculation, in no order, until their work has been given to them.
    pub(super) call_spans: Vec<CallSpan>,
    pub launches: u64,
    pub cpu: super::CpuTrack,
    pub python: super::PythonTrack,
    /// When it was made, and by which thread. That is before any call of its own.
    pub(crate) creation: Option<(Nanos, ThreadId)>,
    pub(super) fingers: Fingers,
}

/// One for each list of a [`ThreadTrack`] that is searched often.
#[derive(Default)]
pub(super) struct Fingers {
    pub calls: Finger,
    pub overheads: Finger,
    pub innermost: Finger,
    pub pauses: Finger,
    gpu_calls: Finger,
}

impl Call {
    pub fn is_unfinished_epoll(&self) -> bool {
        self.is_unfinished && self.os_class == OsClass::Epoll
    }

    pub(super) fn plain(start: Nanos, end: Nanos, name: NameId, cause: Cause) -> Call {
        Call {
            start,
            end,
            name,
            subject: NameId::EMPTY,
            object: 0,
            awaited: 0,
            cause,
            os_class: OsClass::Other,
            subject_kind: SubjectKind::Unknown,
            is_api: false,
            is_of_vulkan: false,
            is_waking: false,
            was_answered: false,
            is_unfinished: false,
            is_poll: false,
        }
    }
}

/// An operator with PyTorch's sequence number, which a backward operator shares with its forward one.
pub(crate) struct Sequenced {
    pub start: Nanos,
    pub end: Nanos,
    pub number: u32,
    pub is_backward: bool,
}

/// A stable sort by start, with the outer first.
///
/// Ranges come as they end, so each follows those inside it. One pass backwards mends that, and leaves the sort only
/// those that do not nest.
fn sort_ranges(ranges: &mut [Span]) {
    let key = |range: &Span| (range.start, Reverse(range.end));
    let (mut outers, mut placed) = (Vec::<Span>::new(), ranges.len());
    for at in (0..ranges.len()).rev() {
        let range = ranges[at];
        while let Some(later) = outers.pop_if(|outer| key(outer) >= key(&range)) {
            placed -= 1;
            ranges[placed] = later;
        }
        outers.push(range);
    }
    ranges[..placed].copy_from_slice(&outers);
    ranges.sort_by_key(key);
}

impl ThreadTrack {
    pub(super) fn arrange(&mut self, layer_of: impl FnMut(NameId) -> NameId) {
        self.cpu.arrange();
        // A runtime call and the OS call inside it may have the same times.
        self.calls.sort_by_key(|call| (call.start, Reverse(call.end), !call.is_api));
        self.calls.dedup_by(|later, kept| later.start < kept.end);
        self.calls.shrink_to_fit();
        self.ranges.shrink_to_fit();
        let concerns_gpu = |call: &Call| matches!(call.cause, Cause::Launching | Cause::Synchronisation);
        self.gpu_calls =
            (0..).zip(&self.calls).filter(|(_, call)| concerns_gpu(call)).map(|(at, _)| at).collect();
        self.overheads.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
        self.overheads.dedup_by(|later, kept| later.start < kept.end);
        for times in [&mut self.loads, &mut self.compilations] {
            *times = IntervalSet::new(std::mem::take(times)).spans().collect();
        }
        self.driver_holds.sort_unstable();
        sort_ranges(&mut self.ranges);
        self.nesting = Nesting::new(&self.ranges, layer_of);
    }

    /// A poll that timed out is a sleep, unless the thread went straight on polling until something came.
    pub(super) fn settle_time_outs(&mut self) {
        let mut next: Option<Call> = None;
        for call in self.calls.iter_mut().rev().filter(|call| call.is_poll || call.cause == Cause::Launching)
        {
            if call.is_poll && !call.was_answered {
                let soon = POLLS_AGAIN_WITHIN.max(call.end.since(call.start) / 10);
                (call.cause, call.was_answered) = next
                    .filter(|next| next.start.since(call.end) <= soon)
                    .map_or((Cause::Sleep, false), |next| (next.cause, next.was_answered));
            }
            next = call.is_poll.then_some(*call);
        }
    }

    pub(super) fn first_seen(&self) -> Option<Nanos> {
        self.calls
            .first()
            .map(|call| call.start)
            .into_iter()
            .chain(self.ranges.first().map(|range| range.start))
            .min()
    }

    /// The last start or end of a call or a range up to this time, and the first after it.
    pub(crate) fn activity_around(&self, time: Nanos) -> (Option<Nanos>, Option<Nanos>) {
        fn around<T>(items: &[T], time: Nanos, times: fn(&T) -> [Nanos; 2]) -> impl Iterator<Item = Nanos> {
            let next = items.partition_point(|item| times(item)[0] <= time);
            items[next.saturating_sub(1)..items.len().min(next + 1)].iter().flat_map(times)
        }
        let of_calls = || around(&self.calls, time, |call| [call.start, call.end]);
        let edges = || of_calls().chain(around(&self.nesting.innermost, time, |span| [span.start, span.end]));
        (edges().filter(|&edge| edge <= time).max(), edges().filter(|&edge| edge > time).min())
    }

    /// Whether the driver has owned up to overhead in the time of this length and start.
    pub(crate) fn was_held_by_the_driver(&self, (nanos, start): (u64, Nanos)) -> bool {
        let next = self.driver_holds.get(self.driver_holds.partition_point(|&time| time < start));
        next.is_some_and(|time| time.since(start) < nanos)
    }

    pub(crate) fn ranges_begun_in(&self, start: Nanos, end: Nanos) -> usize {
        let [start, end] = [start, end].map(|time| self.ranges.partition_point(|range| range.start < time));
        end.saturating_sub(start)
    }

    /// The call in which the thread had waited for the GPU, if it has launched nothing since.
    pub(crate) fn synchronisation_before(&self, time: Nanos) -> Option<&Call> {
        let before = self.fingers.gpu_calls.find(&self.gpu_calls, |&at| self.calls[at as usize].start < time);
        Some(&self.calls[*self.gpu_calls[..before].last()? as usize])
            .filter(|call| call.cause == Cause::Synchronisation)
    }

    /// The calls that overlap the time.
    pub(crate) fn calls_in(&self, start: Nanos, end: Nanos) -> &[Call] {
        let from = &self.calls[self.fingers.calls.find(&self.calls, |call| call.end <= start)..];
        &from[..Finger::default().find(from, |call| call.start < end)]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ranges_are_sorted_as_by_a_stable_sort(times in prop::collection::vec((0..6i64, 0..4i64), 0..30)) {
            let span = |(&(start, length), number)| Span::frame(Nanos(start), Nanos(start + length), NameId(number));
            let mut ranges = Vec::from_iter(times.iter().zip(0..).map(span));
            let mut wanted = ranges.clone();
            wanted.sort_by_key(|range| (range.start, Reverse(range.end)));
            sort_ranges(&mut ranges);
            prop_assert!(ranges.iter().map(|range| range.name).eq(wanted.iter().map(|range| range.name)));
        }
    }
}
