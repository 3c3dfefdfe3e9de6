//! The clock on which CUPTI reports its times. It is usually the time of day, which can be set.
//!
//! CUPTI is given no clock of ours: some versions then lose times, and it could not be taken back for the program's
//! own profiler.

use core::time::Duration;

use cutrace_ffi::cupti::Span;
use cutrace_ffi::wire::ticks::system_nanos;

use super::api::Api;
use crate::gpu::clock::{Reading, new_clock};
use crate::runtime::thread::Thread;

const ATTEMPTS: usize = 5;
/// A clock that gains or loses this much, and a thousandth of the time since the last reading, has been set.
const STEP: Duration = Duration::from_micros(200);
/// A time that lies further than this outside CUPTI's own lifetime is no time at all.
pub const MARGIN_NANOS: u64 = 10_000_000_000;

/// Where some work lies on the current clock.
pub struct ClockPosition {
    pub start: u64,
    pub slack: u64,
}

pub struct Clock {
    /// The id changes when the clock is set.
    pub id: u64,
    reading: Reading,
    /// `read_at` and `started_at` are in CLOCK_MONOTONIC_RAW.
    read_at: u64,
    started_at: u64,
    /// The records that are being placed were complete at this time of CLOCK_MONOTONIC_RAW.
    sampled_at: u64,
    is_written: bool,
    /// By how much the clock was last set, and whether that was since the reading before this one.
    step: i64,
    has_just_stepped: bool,
}

/// The narrowest of several readings, with its time in CLOCK_MONOTONIC_RAW.
fn read(thread: &Thread, api: &Api) -> (Reading, u64) {
    let attempt = || {
        let (mut nanos, earliest) = (0, thread.now());
        // SAFETY: the call stores one number.
        unsafe { (api.timestamp)(&mut nanos) };
        (Reading { nanos, earliest, latest: thread.now() }, system_nanos())
    };
    let better = |best: (Reading, u64), next: (Reading, u64)| {
        if next.0.width() < best.0.width() { next } else { best }
    };
    (1..ATTEMPTS).map(|_| attempt()).fold(attempt(), better)
}

impl Clock {
    pub fn new(thread: &Thread, api: &Api) -> Self {
        let (reading, read_at) = read(thread, api);
        Self {
            id: new_clock(),
            reading,
            read_at,
            started_at: read_at,
            sampled_at: read_at,
            is_written: false,
            step: 0,
            has_just_stepped: false,
        }
    }

    /// A reading is written only if there is work just before or after it. Without `api`, the last one must do.
    pub fn sample(&mut self, thread: &Thread, api: Option<&Api>, has_work: bool) {
        if let Some(api) = api {
            let (reading, read_at) = read(thread, api);
            let passed = read_at - self.read_at;
            let step = reading.nanos.wrapping_sub(self.reading.nanos).wrapping_sub(passed) as i64;
            self.has_just_stepped = step.unsigned_abs() > STEP.as_nanos() as u64 + passed / 1000;
            if self.has_just_stepped {
                (self.id, self.step) = (new_clock(), step);
            } else if has_work {
                self.write(thread);
            }
            (self.reading, self.read_at, self.is_written) = (reading, read_at, false);
        }
        if has_work {
            self.write(thread);
        }
        self.sampled_at = system_nanos();
    }

    fn write(&mut self, thread: &Thread) {
        if !core::mem::replace(&mut self.is_written, true) {
            self.reading.write(thread, self.id);
        }
    }

    /// What this clock read at the given time of CLOCK_MONOTONIC_RAW.
    pub fn at(&self, system_nanos: u64) -> u64 {
        self.reading.nanos.wrapping_add(system_nanos.wrapping_sub(self.read_at))
    }

    pub fn was_set(&self) -> bool {
        self.step != 0
    }

    /// `None` if the times are zero, reversed or impossible. CUPTI may have taken them before the clock was set.
    pub fn place(&self, Span { start, end }: Span) -> Option<ClockPosition> {
        let duration = end.checked_sub(start).filter(|_| start != 0)?;
        let (now, age) = (self.at(self.sampled_at), self.sampled_at - self.started_at);
        let (earliest, latest) =
            (now.saturating_sub(age + age / 1000 + MARGIN_NANOS), now.saturating_add(MARGIN_NANOS));
        let is_possible = |&start: &u64| earliest <= start && start.saturating_add(duration) <= latest;
        let mut candidates = [start, start.wrapping_add_signed(self.step)].into_iter().filter(is_possible);
        let start = candidates.next()?;
        let is_ambiguous = self.has_just_stepped && candidates.next().is_some();
        Some(ClockPosition { start, slack: if is_ambiguous { self.step.unsigned_abs() } else { 0 } })
    }
}
