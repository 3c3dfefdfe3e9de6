//! The clock on which CUPTI reports its times.
//!
//! Its own is the time of day, which steps. Ours starts from the time of day and then runs steadily. It cannot
//! be taken back, so it turns into the time of day when the program takes CUPTI over.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
use std::sync::Mutex;
use std::time::SystemTime;

use cutrace_ffi::wire::ticks::system_nanos;

use super::api::Api;
use crate::gpu::{Reading, lock, new_clock};
use crate::runtime::thread::Thread;

const ATTEMPTS: usize = 5;
/// A clock that gains or loses this much, and a thousandth of the time since the last reading, has been set.
const STEP: Duration = Duration::from_micros(200);

/// From CLOCK_MONOTONIC_RAW to our clock, or 0 once it is released.
static OFFSET: AtomicU64 = AtomicU64::new(0);
static LAST: Mutex<Option<Last>> = Mutex::new(None);

struct Last {
    clock: u64,
    reading: Reading,
    system_nanos: u64,
    is_written: bool,
}

fn time_of_day() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

extern "C" fn now() -> u64 {
    match OFFSET.load(Relaxed) {
        0 => time_of_day(),
        offset => system_nanos().wrapping_add(offset),
    }
}

/// Call before any activity is enabled.
pub fn start(thread: &Thread, api: &Api) {
    OFFSET.store(time_of_day().wrapping_sub(system_nanos()), Relaxed);
    // SAFETY: it is a function of this library, which is never unloaded.
    if api.register_clock.is_none_or(|register| super::check(unsafe { register(now) }).is_err()) {
        release();
    }
    sample(thread, api, false);
}

pub fn release() {
    OFFSET.store(0, Relaxed);
}

fn read(thread: &Thread, api: &Api) -> Reading {
    let (mut nanos, earliest) = (0, thread.now());
    match OFFSET.load(Relaxed) {
        // SAFETY: the call stores one number.
        0 => _ = unsafe { (api.timestamp)(&mut nanos) },
        _ => nanos = now(),
    }
    Reading { nanos, earliest, latest: thread.now() }
}

/// Returns the id of the clock. A reading is written only if there is work just before or after it.
pub fn sample(thread: &Thread, api: &Api, has_work: bool) -> u64 {
    let readings = (0..ATTEMPTS).map(|_| (read(thread, api), system_nanos()));
    let Some((reading, system_nanos)) = readings.min_by_key(|(reading, _)| reading.width()) else { return 0 };
    let mut last = lock(&LAST);
    let before = last.take().filter(|last| {
        let passed = system_nanos - last.system_nanos;
        reading.nanos.abs_diff(last.reading.nanos + passed) < STEP.as_nanos() as u64 + passed / 1000
    });
    let clock = before.as_ref().map_or_else(new_clock, |before| before.clock);
    if has_work {
        before.filter(|before| !before.is_written).inspect(|before| before.reading.write(thread, clock));
        reading.write(thread, clock);
    }
    *last = Some(Last { clock, reading, system_nanos, is_written: has_work });
    clock
}
