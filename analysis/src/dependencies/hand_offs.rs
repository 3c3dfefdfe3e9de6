//! When one launching thread stood still while another of its process drove the GPU, as the main thread and autograd's
//! do in PyTorch. The two are then one line of work.

use cutrace_model::{Nanos, ThreadId};
use hashbrown::HashMap;

use super::Wakers;
use crate::cause::Cause;
use crate::timeline::Timeline;

/// A thread that has been handed the work shows a sign of life within this time.
const SOON: u64 = 2_000_000;
/// Threads that take turns more often than this many calls are only running side by side.
const FEWEST_CALLS: usize = 3;
const CALLS_FOR_A_STRAY_RANGE: usize = 10;

#[derive(Clone, Copy)]
pub struct HandOff {
    /// When the thread began to wait, and when it went on.
    pub start: Nanos,
    pub end: Nanos,
    /// The thread that it waited for, and when that let it go on.
    pub other: ThreadId,
    pub released: Nanos,
    pub is_inferred: bool,
}

/// Each thread's, in order and apart.
pub struct HandOffs(HashMap<ThreadId, Vec<HandOff>>);

/// A run of CUDA calls by one thread, with none by another in between.
struct Turn {
    thread: ThreadId,
    start: Nanos,
    end: Nanos,
    calls: usize,
}

impl HandOffs {
    pub fn new<'a>(timeline: &'a Timeline<'a>, wakers: &Wakers<'a>) -> Self {
        let mut by_process: HashMap<u32, Vec<ThreadId>> = HashMap::new();
        for (thread, _) in timeline.threads().filter(|(_, track)| track.launches > 0) {
            by_process.entry(timeline.process_of(thread)).or_default().push(thread);
        }
        let mut all = HashMap::new();
        for launchers in by_process.values().filter(|launchers| launchers.len() > 1) {
            if timeline.has_os_calls {
                all.extend(
                    launchers.iter().map(|&thread| (thread, recorded(timeline, wakers, thread, launchers))),
                );
            } else {
                infer(timeline, launchers, &mut all);
            }
        }
        Self(all)
    }

    pub fn of(&self, thread: ThreadId) -> &[HandOff] {
        self.0.get(&thread).map_or(&[], Vec::as_slice)
    }

    /// Those that overlap the time.
    pub fn during(&self, thread: ThreadId, start: Nanos, end: Nanos) -> &[HandOff] {
        let all = self.of(thread);
        let from = &all[all.partition_point(|hand_off| hand_off.end <= start)..];
        &from[..from.partition_point(|hand_off| hand_off.start < end)]
    }
}

fn recorded<'a>(
    timeline: &Timeline,
    wakers: &Wakers<'a>,
    thread: ThreadId,
    launchers: &[ThreadId],
) -> Vec<HandOff> {
    let waits = timeline.thread_track(thread).calls.iter().filter(|call| call.cause == Cause::Wait);
    let hand_offs = waits.filter_map(|call| {
        let (other, released) = wakers.waker(thread, call)?;
        let has_launched = || {
            timeline
                .thread_track(other)
                .calls_in(call.start, released)
                .iter()
                .any(|call| call.cause == Cause::Launching)
        };
        (call.start < released && released <= call.end && launchers.contains(&other) && has_launched())
            .then_some(HandOff { start: call.start, end: call.end, other, released, is_inferred: false })
    });
    hand_offs.collect()
}

/// With no OS calls in the trace, a thread is taken to have waited if it shows almost no sign of life during another's whole
/// turn, and goes on soon after that.
fn infer(timeline: &Timeline, launchers: &[ThreadId], all: &mut HashMap<ThreadId, Vec<HandOff>>) {
    let calls_of = |&thread: &ThreadId| {
        timeline.thread_track(thread).calls.iter().map(move |call| (call.start, call.end, thread))
    };
    let mut calls: Vec<_> = launchers.iter().flat_map(calls_of).collect();
    calls.sort_unstable();
    let turn = |run: &[(Nanos, Nanos, ThreadId)]| Turn {
        thread: run[0].2,
        start: run[0].0,
        end: run[run.len() - 1].1,
        calls: run.len(),
    };
    let turns: Vec<Turn> = calls.chunk_by(|one, next| one.2 == next.2).map(turn).collect();
    for pair in turns.windows(2).filter(|pair| pair[0].calls >= FEWEST_CALLS && pair[0].end <= pair[1].start)
    {
        let (before, next) = (&pair[0], &pair[1]);
        let (track, other) = (timeline.thread_track(next.thread), timeline.thread_track(before.thread));
        let (start, end) =
            (track.activity_around(before.start).0, track.activity_around(Nanos(before.end.0 - 1)).1);
        let (start, end) = (start.unwrap_or(timeline.recorded_from(next.thread)), end.unwrap_or(next.start));
        let released = other.activity_around(end).0.unwrap_or(end);
        // PyTorch puts a few of autograd's ranges, such as those of collectives, on the thread that waits.
        let is_quiet = track.calls_in(start, end).is_empty()
            && track.ranges_begun_in(before.start, end) <= before.calls / CALLS_FOR_A_STRAY_RANGE;
        let known = all.entry(next.thread).or_default();
        if released > start
            && end.since(released) <= SOON
            && is_quiet
            && known.last().is_none_or(|last| last.end <= start)
        {
            known.push(HandOff { start, end, other: before.thread, released, is_inferred: true });
        }
    }
}
