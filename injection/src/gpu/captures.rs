//! The streams that are being captured into graphs. A launch into one runs nothing, and so gets no record.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use std::sync::Mutex;

use cutrace_ffi::cuda::Stream;

use super::driver::{self, Queue};
use crate::runtime::failure::lock;

/// The streams on which a capture began. Other streams can join it.
static ORIGINS: Mutex<Vec<Queue>> = Mutex::new(Vec::new());
static IS_ANY_OPEN: AtomicBool = AtomicBool::new(false);
/// A capture may have begun before a late start. The driver has no harmless way to ask about all streams.
static MAY_HAVE_MISSED_ONE: AtomicBool = AtomicBool::new(false);

/// Takes a capture for open until [`rule_out_missed`].
pub(super) fn suspect_missed() {
    MAY_HAVE_MISSED_ONE.store(true, SeqCst);
    IS_ANY_OPEN.store(true, SeqCst);
}

#[inline]
pub fn may_have_missed_one() -> bool {
    MAY_HAVE_MISSED_ONE.load(SeqCst)
}

/// Call when the program does what it would not do in the middle of a capture: it runs work, or waits for some.
pub fn rule_out_missed() {
    let origins = lock(&ORIGINS);
    MAY_HAVE_MISSED_ONE.store(false, SeqCst);
    IS_ANY_OPEN.store(!origins.is_empty(), SeqCst);
}

/// Call before the driver is asked to begin a capture.
pub fn begin(origin: Queue) {
    let mut origins = lock(&ORIGINS);
    if !origins.contains(&origin) {
        origins.push(origin);
    }
    IS_ANY_OPEN.store(true, SeqCst);
}

/// Call after an attempt to end a capture, or a failure to begin one.
///
/// # Safety
/// The driver has just been given the stream.
pub unsafe fn forget_if_ended(origin: Queue) {
    // SAFETY: the caller's promise.
    if unsafe { driver::is_capturing(origin.stream as Stream) } != Ok(true) {
        let mut origins = lock(&ORIGINS);
        origins.retain(|&open| open != origin);
        IS_ANY_OPEN.store(!origins.is_empty() || may_have_missed_one(), SeqCst);
    }
}

/// Whether the stream is being captured. The driver is asked only while some capture is open.
///
/// # Safety
/// The driver has just accepted the stream.
#[inline]
pub unsafe fn includes(queue: Queue) -> bool {
    // SAFETY: the caller's promise.
    let is_capturing = || unsafe { driver::is_capturing(queue.stream as Stream) } == Ok(true);
    // The driver may not report a capture that is made for a graphics API.
    IS_ANY_OPEN.load(SeqCst) && (is_capturing() || lock(&ORIGINS).contains(&queue))
}

pub fn is_any_open() -> bool {
    IS_ANY_OPEN.load(SeqCst)
}

/// Runs `work` unless a capture is open. None begins meanwhile.
pub fn while_none_is_open<T>(work: impl FnOnce() -> T) -> Option<T> {
    let origins = lock(&ORIGINS);
    (origins.is_empty() && !may_have_missed_one()).then(work)
}

/// For a detach, after which captures end unseen.
pub(super) fn forget_all() {
    lock(&ORIGINS).clear();
    rule_out_missed();
}
