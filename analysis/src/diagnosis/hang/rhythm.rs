//! How long something took before the stall, and so when it is overdue.

use cutrace_model::Nanos;
use cutrace_text::duration;

use crate::progress::Period;

const SECOND: u64 = 1_000_000_000;
/// Fewer instances make no rhythm.
pub const FEWEST: u64 = 4;
/// Something is overdue once it has taken this many times as long as it ever did.
const FACTOR: u64 = 5;

/// The least stall of a thread that runs, sleeps or reads, or of a kernel. Those may only be slow.
pub const LIMIT_IF_SLOW: u64 = 5 * SECOND;
/// The least stall where there is no rhythm to go by.
pub const LIMIT_WITHOUT_RHYTHM: u64 = 30 * SECOND;
/// The least stall in work that is known to take long, such as a checkpoint.
pub const LIMIT_OF_CHORES: u64 = 300 * SECOND;

#[derive(Clone, Copy, Default)]
pub struct Rhythm {
    pub count: u64,
    /// The first instance is left out, since it warms up.
    pub longest: u64,
    /// Its start and length.
    first: Option<(Nanos, u64)>,
}

impl Rhythm {
    pub fn add(&mut self, time: Period) {
        let instance = (time.start, time.nanos());
        self.count += 1;
        if let Some(first) = self.first {
            self.longest = self.longest.max(first.max(instance).1);
        }
        self.first = Some(self.first.map_or(instance, |first| first.min(instance)));
    }

    /// The rhythm of several kinds as one. Each has warmed up by itself.
    pub fn with(self, other: Self) -> Self {
        Self { count: self.count + other.count, longest: self.longest.max(other.longest), first: None }
    }

    /// The longest, even if that is the first.
    pub fn longest_of_all(self) -> u64 {
        self.longest.max(self.first.map_or(0, |first| first.1))
    }

    pub fn is_known(self) -> bool {
        self.count >= FEWEST
    }

    pub fn limit(self) -> u64 {
        self.longest.saturating_mul(FACTOR)
    }

    /// `what` is a plural, such as "collectives".
    pub fn evidence(self, what: &str) -> String {
        if self.is_known() {
            let longest = duration(self.longest as i64);
            format!(
                "Before that, {} {what} had ended, and once warmed up none took over {longest}.",
                self.count
            )
        } else {
            format!("The trace has too few earlier {what} to tell how long they usually take.")
        }
    }
}
