//! Where a thread was in its Python code at each moment, from its stacks at calls and from samples.

use cutrace_model::{NameId, Nanos, StackId, Trace};
use hashbrown::HashMap;

use super::Span;
use crate::python::Function;

/// So short a time between two calls, with no sample in it, is spent preparing the second.
const PREPARATION: u64 = 200_000;
/// A sample says nothing about a time that is further from it. Sampling slows to a quarter of a second at most.
const REACH: u64 = 150_000_000;

/// A time with one stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stay {
    pub start: Nanos,
    pub end: Nanos,
    pub stack: StackId,
}

#[derive(Default)]
pub struct PythonTrack {
    /// In order and apart, once the track is arranged.
    pub(crate) at_calls: Vec<Stay>,
    /// From the first to the last of the samples that had one stack.
    pub(super) sampled: Vec<Stay>,
    /// All of the time of which anything is known, in order and apart.
    pub(crate) stays: Vec<Stay>,
}

pub(super) fn during(stays: &[Stay], start: Nanos, end: Nanos) -> &[Stay] {
    let from = &stays[stays.partition_point(|stay| stay.end <= start)..];
    &from[..from.partition_point(|stay| stay.start < end)]
}

impl PythonTrack {
    /// Whether there is nothing to arrange.
    pub(super) fn is_empty(&self) -> bool {
        self.at_calls.is_empty() && self.sampled.is_empty()
    }

    pub fn has_stacks(&self) -> bool {
        !self.stays.is_empty()
    }

    /// A call's stack is exact. The time between two calls is shared among the samples that fell in it, and among no others.
    /// `calls` are the times of the thread's outermost calls.
    pub(super) fn arrange(&mut self, calls: &[(Nanos, Nanos)]) {
        for stay in &mut self.at_calls {
            // The stack is taken in the driver, and holds for the runtime's call around that.
            let around = calls[..calls.partition_point(|call| call.0 <= stay.start)].last();
            if let Some(&call) = around.filter(|call| call.1 >= stay.end) {
                (stay.start, stay.end) = call;
            }
        }
        for stays in [&mut self.at_calls, &mut self.sampled] {
            stays.sort_unstable_by_key(|stay| (stay.start, stay.end));
            stays.dedup_by(|later, kept| later.start < kept.end);
        }
        let (mut stays, mut reached) = (Vec::<Stay>::new(), Nanos(i64::MIN));
        let mut add = |stay: Stay| match stays.last_mut() {
            Some(last) if (last.end, last.stack) == (stay.start, stay.stack) => last.end = stay.end,
            _ => stays.extend((stay.start < stay.end).then_some(stay)),
        };
        for call in self.at_calls.iter().map(Some).chain([None]) {
            let gap_end = call.map_or(Nanos(i64::MAX), |call| call.start);
            let samples = during(&self.sampled, reached, gap_end);
            for (at, sample) in samples.iter().enumerate() {
                let (before, after) = (at.checked_sub(1).map(|at| samples[at].end), samples.get(at + 1));
                let back =
                    before.map_or(sample.start.since(reached), |end| sample.start.since(end).div_ceil(2));
                let on = after.map_or(gap_end.since(sample.end), |next| next.start.since(sample.end) / 2);
                // Past the thread's first sample and its last, it may not have run Python at all.
                let back = if before.is_none() && reached.0 == i64::MIN { 0 } else { back.min(REACH) };
                let on = if after.is_none() && call.is_none() { 0 } else { on.min(REACH) };
                let start = Nanos(sample.start.0.saturating_sub_unsigned(back)).max(reached);
                add(Stay {
                    start,
                    end: Nanos(sample.end.0.saturating_add_unsigned(on)).min(gap_end),
                    ..*sample
                });
            }
            if let Some(call) = call {
                let is_prepared = samples.is_empty() && call.start.since(reached) <= PREPARATION;
                add(Stay { start: if is_prepared { reached } else { call.start }, ..*call });
                reached = call.end;
            }
        }
        (self.stays, self.sampled) = (stays, Vec::new());
    }
}

/// The frames of the stacks that a timeline has.
pub(super) struct Lines<'a> {
    trace: &'a Trace,
    /// The innermost frame, and the innermost of the user's own.
    known: HashMap<StackId, [Option<NameId>; 2]>,
}

impl<'a> Lines<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, known: HashMap::new() }
    }

    /// The innermost frames of the stays, and the innermost of the user's own.
    pub fn of(&mut self, stays: &[Stay]) -> [Vec<Span>; 2] {
        let (trace, mut all) = (self.trace, [Vec::<Span>::new(), Vec::new()]);
        for stay in stays {
            let names = self.known.entry(stay.stack).or_insert_with(|| {
                let mut lines = trace.stacks.get(stay.stack).iter().map(|frame| frame.function);
                [lines.clone().next(), lines.find(|&line| Function::is_users_frame(&trace.names.text(line)))]
            });
            let Some(own) = names[1] else { continue };
            all[0].extend(names[0].map(|name| Span::frame(stay.start, stay.end, name)));
            match all[1].last_mut() {
                Some(last) if (last.end, last.name) == (stay.start, own) => last.end = stay.end,
                _ => all[1].push(Span::frame(stay.start, stay.end, own)),
            }
        }
        all
    }
}
