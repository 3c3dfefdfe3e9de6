//! Decides when the program switches threads too often for each switch to be recorded, and when it has calmed down.
//!
//! The kernel takes most of a microsecond to report a switch. So the measure is the program's own time for each switch,
//! which does not depend on what else the machine runs.

use std::time::Duration;

/// With less time than this for each switch, recording them all would cost about 1% or more.
pub const LEAST_TIME_PER_SWITCH: Duration = Duration::from_micros(100);
const LEAST_NANOS: u64 = LEAST_TIME_PER_SWITCH.as_nanos() as u64;
/// So many switches are judged together, so that a short burst stays exact.
const JUDGED_SWITCHES: u64 = 5000;
/// While no thread runs, the program may be idle or only kept from a CPU. No more than this of each such time counts.
const LONGEST_IDLE_NANOS: u64 = 5_000_000;
const JUDGED_CALM_NANOS: u64 = 1_000_000_000;

/// Follows exact scheduling.
#[derive(Default)]
pub struct Pace {
    last_time: u64,
    nanos: u64,
    switches: u64,
    is_too_fast: bool,
}

impl Pace {
    /// A thread has come onto a CPU, or left it. Until this `time`, so many threads were `running`.
    pub fn add(&mut self, time: u64, running: u64, is_arrival: bool) {
        let elapsed = time.saturating_sub(std::mem::replace(&mut self.last_time, time));
        self.nanos += if running == 0 { elapsed.min(LONGEST_IDLE_NANOS) } else { elapsed * running };
        self.switches += u64::from(is_arrival);
        if self.switches == JUDGED_SWITCHES {
            self.is_too_fast = self.nanos < JUDGED_SWITCHES * LEAST_NANOS;
            (self.nanos, self.switches) = (0, 0);
        }
    }

    pub fn is_too_fast(&self) -> bool {
        self.is_too_fast
    }
}

/// Follows coarse scheduling. It asks for twice the time for each switch, so that the two do not keep alternating.
#[derive(Default)]
pub struct Calm {
    elapsed: u64,
    running: u64,
    switches: u64,
}

impl Calm {
    /// Takes the totals of all threads over one interval. Returns whether a calm second has just ended.
    pub fn add(&mut self, elapsed: u64, running: u64, switches: u64) -> bool {
        self.elapsed += elapsed;
        self.running += running;
        self.switches += switches;
        if self.elapsed < JUDGED_CALM_NANOS {
            return false;
        }
        let Self { elapsed, running, switches } = std::mem::take(self);
        elapsed.max(running) >= switches * 2 * LEAST_NANOS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: u64 = 1000;
    const MILLI: u64 = 1_000_000;

    /// One thread runs for `on` and then waits for `off(turn)`, beside others that are `busy` throughout.
    fn is_too_fast(turns: u64, on: u64, off: impl Fn(u64) -> u64, busy: u64) -> bool {
        let (mut pace, mut time) = (Pace::default(), 0);
        for turn in 0..turns {
            pace.add(time, busy, true);
            pace.add(time + on, busy + 1, false);
            time += on + off(turn);
        }
        pace.is_too_fast()
    }

    #[test]
    fn the_limit_is_a_switch_in_each_100_microseconds_over_5000_switches() {
        assert!(is_too_fast(5000, 99 * MICRO, |_| 0, 0));
        assert!(!is_too_fast(5000, 101 * MICRO, |_| 0, 0));
        assert!(!is_too_fast(4999, MICRO, |_| 0, 0));
    }

    #[test]
    fn a_crowded_machine_does_not_hide_frequent_switches() {
        assert!(is_too_fast(5000, 2 * MICRO, |turn| if turn % 500 == 0 { 900 * MILLI } else { 0 }, 0));
    }

    #[test]
    fn a_loop_that_mostly_sleeps_stays_exact_and_so_does_a_restless_thread_among_busy_ones() {
        assert!(!is_too_fast(50_000, 5 * MICRO, |_| 200 * MICRO, 0));
        assert!(!is_too_fast(50_000, 5 * MICRO, |_| 20 * MICRO, 8));
    }

    #[test]
    fn calm_is_a_whole_second_with_half_as_many_switches() {
        let calm_after = |running, switches| {
            let mut calm = Calm::default();
            (1..=30).find(|_| calm.add(100 * MILLI, running, switches))
        };
        assert_eq!(
            [calm_after(0, 500), calm_after(0, 501), calm_after(200 * MILLI, 1000)],
            [Some(10), None, Some(10)]
        );
    }
}
