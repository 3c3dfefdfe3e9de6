//! What a thread was doing at the moment, in one word.

use cutrace_model::Trace;

use super::calls::{Awaited, is_endless};
use super::reading::{Call, ThreadFacts};
use crate::progress::Period;

/// A thread that is seen in more places is computing, and not going round one small loop.
const MOST_STACKS_OF_A_SPIN: usize = 8;
/// A thread that makes this many calls in the recent time, all of one that returns at once, is polling with it.
const FEWEST_QUICK_POLLS: u64 = 100;

#[derive(Clone, Copy)]
pub enum Activity {
    /// It makes progress, or its stacks show that it gets on.
    Working,
    Blocked(Call),
    /// It makes this call again and again.
    Polling(Call),
    /// It is in no recorded call, and on a CPU for all that is known.
    Running,
    /// It is in no recorded call, and off the CPU.
    Asleep,
    Exited,
}

impl Activity {
    /// `stall` is the thread's time without progress.
    pub fn of(trace: &Trace, facts: &ThreadFacts, stall: Period, least_stall: u64) -> Self {
        if facts.has_exited {
            return Self::Exited;
        } else if stall.nanos() < least_stall {
            return Self::Working;
        }
        if let Some(call) = facts.call.filter(|call| call.time.nanos() >= least_stall / 2) {
            // The call before was the same, and this one has not yet outlasted its time limit by much.
            let is_the_same = |earlier: Call| {
                earlier.name == call.name
                    && earlier.time.start >= stall.start
                    && earlier.time.nanos() >= call.time.nanos() / 2
            };
            let is_repeated = facts.earlier_call.is_some_and(is_the_same) && !is_endless(trace, call.name);
            return if is_repeated { Self::Polling(call) } else { Self::Blocked(call) };
        }
        let calls = || facts.recent_calls.values();
        let longest = calls().max_by_key(|(call, nanos, _)| (*nanos, call.name));
        let is_quick_poll = |call: &Call| matches!(call.awaited, Awaited::Gpu | Awaited::Yield);
        let quick = calls().filter(|(call, _, count)| is_quick_poll(call) && *count >= FEWEST_QUICK_POLLS);
        let quick = quick.min_by_key(|(call, ..)| (call.awaited, call.name));
        let stacks = if facts.python_stacks.is_empty() { &facts.native_stacks } else { &facts.python_stacks };
        match quick.or(longest.filter(|(_, nanos, _)| *nanos >= least_stall / 2)) {
            Some((call, ..)) if call.awaited == Awaited::Work => Self::Working,
            Some(&(call, ..)) => Self::Polling(call),
            None if facts.runnable.is_some_and(|nanos| nanos < least_stall / 4) => Self::Asleep,
            None if stacks.len() > MOST_STACKS_OF_A_SPIN => Self::Working,
            None => Self::Running,
        }
    }

    pub fn call(self) -> Option<Call> {
        if let Self::Blocked(call) | Self::Polling(call) = self { Some(call) } else { None }
    }

    pub fn awaited(self) -> Option<Awaited> {
        self.call().map(|call| call.awaited)
    }

    pub fn is_stalled(self) -> bool {
        !matches!(self, Self::Working | Self::Exited)
    }

    /// Whether it may only be slow. A loop that sleeps may be counting its rounds.
    pub fn can_end_by_itself(self) -> bool {
        match self {
            Self::Blocked(call) => call.awaited.can_end_by_itself(),
            Self::Polling(call) => call.awaited == Awaited::Time,
            Self::Running => true,
            Self::Working | Self::Asleep | Self::Exited => false,
        }
    }

    pub fn is_in_one_sleep(self) -> bool {
        matches!(self, Self::Blocked(call) if call.awaited == Awaited::Time)
    }
}
