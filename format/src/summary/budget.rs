//! Decides which blocks the collector summarises. A flood of events needs all of its time.

use std::time::Duration;

/// At a few nanoseconds each, this is a small share of one core.
const RECORDS_A_SECOND: f64 = 4e6;
/// A reader summarises a smaller block about as fast as it would unpack the summary.
const FEWEST_RECORDS: usize = 512;
/// A writer with more than this to do is behind, and a program that ended now would wait for it.
const MOST_WAITING_RECORDS: usize = 200_000;

#[derive(Default)]
pub struct Budget {
    /// The records that have been summarised, less what the time since then has earned.
    debt: f64,
    last_asked: Duration,
}

impl Budget {
    /// `waiting` counts the records of the blocks behind this one, and `now` counts from any fixed moment. A quiet
    /// time saves up for one second's worth.
    pub fn allows(&mut self, records: usize, waiting: usize, now: Duration) -> bool {
        let earned = (now - std::mem::replace(&mut self.last_asked, now)).as_secs_f64() * RECORDS_A_SECOND;
        self.debt = (self.debt - earned).max(0.0);
        let is_allowed = records >= FEWEST_RECORDS
            && waiting <= MOST_WAITING_RECORDS
            && self.debt + records as f64 <= RECORDS_A_SECOND;
        self.debt += if is_allowed { records as f64 } else { 0.0 };
        is_allowed
    }
}
