//! Zeroed memory for the state of new threads.
//!
//! A mapping takes a lock that the whole process shares, so threads that start together would queue for it. Where no
//! limit counts pages that are never touched, one mapping serves many of them.
//!
//! Runs in any hook.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::wire::arena::Limit;

use super::thread::Size;
use crate::sys::{mappings, symbols};

const BATCH: usize = 64;

/// The start of the last batch, which is that of a page, plus the number of its states that are still free.
static SPARE: AtomicUsize = AtomicUsize::new(0);

/// The memory of a new thread, when `count` threads have theirs.
pub fn take(size: &Size, count: u32) -> Result<*mut u8, Limit> {
    // Each process gets one ring, even the fork of one that has used up our share.
    if count > 0 {
        mappings::check_room(size.bytes, true)?;
    }
    // After a late start, each is freed by itself.
    if count == 0 || size.is_limited || mappings::locks_future() || symbols::is_loaded_late() {
        return mappings::map_private(size.bytes).map_err(mappings::limit_behind);
    }
    let stride = size.bytes.next_multiple_of(mappings::page_size());
    let take_spare = |spare: usize| (!spare.is_multiple_of(BATCH)).then(|| spare - 1);
    if let Ok(spare) = SPARE.fetch_update(Relaxed, Relaxed, take_spare) {
        let free = spare % BATCH;
        return Ok((spare - free + free * stride) as *mut u8);
    }
    let start = mappings::map_private(BATCH * stride).map_err(mappings::limit_behind)?;
    // If another thread has just mapped a batch too, the rest of that one stays untouched.
    SPARE.store(start as usize + BATCH - 1, Relaxed);
    Ok(start)
}
