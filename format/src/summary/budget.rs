//! Decides which blocks the collector summarises. In a flood of events it summarises none, since on a small machine
//! that time would come out of the program's.

use std::time::Duration;

/// A faster stream is a flood. At a few nanoseconds each, these take a small share of one core.
const RECORDS_A_SECOND: f64 = 5e6;
/// So many may come at once, as when all threads' blocks are closed together.
const BURST_RECORDS: f64 = 500_000.0;
/// A reader summarises a smaller block about as fast as it would unpack the summary.
const FEWEST_RECORDS: usize = 512;

#[derive(Default)]
pub struct Budget {
    /// The records that have come, less what the time since then has earned.
    debt: f64,
    last_asked: Duration,
}

impl Budget {
    /// Ask once for each block. `now` counts from any fixed moment.
    pub fn allows(&mut self, records: usize, now: Duration) -> bool {
        let earned = (now - std::mem::replace(&mut self.last_asked, now)).as_secs_f64() * RECORDS_A_SECOND;
        // The limit lets a flood be forgotten soon after it ends.
        self.debt = (self.debt - earned).clamp(0.0, 2.0 * BURST_RECORDS) + records as f64;
        records >= FEWEST_RECORDS && self.debt <= BURST_RECORDS
    }
}
